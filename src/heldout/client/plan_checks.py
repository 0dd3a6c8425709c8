"""What a plan is held to that only labels, a manifest or earlier releases can tell."""

from collections import defaultdict
from contextlib import suppress
from functools import cache

from heldout.client.manifest import Manifest, opaque_id
from heldout.client.transaction import Transaction
from heldout.client.unsealing import labels_of, manifest_of
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import POPULATIONS, Plan, Population
from heldout.custody.plans.terms import Terms
from heldout.custody.plans.tries import find_tries
from heldout.custody.populations.spend import count_links
from heldout.custody.reservations.identities import identity_named
from heldout.errors import HeldoutError, Insufficient
from heldout.ledger.chain import View
from heldout.projections.arm_history import FindVerdicts, Verdicts
from heldout.projections.claims import ArmClaim, describe_units, make_claim
from heldout.projections.releases import release_of
from heldout.scoring.measurement import Standard
from heldout.scoring.score import remeasured, verdicts_of
from heldout.scoring.sufficiency import Sufficiency, check_sufficiency
from heldout.scoring.units import Linked, Sources


def check_units(reader: Transaction | None, terms: Terms) -> Sufficiency | None:
    """Return what each gate allows in units, or None if this key cannot read the labels."""
    if not reader or terms.scoring == 1:
        return None
    population = reader.state.existing(POPULATIONS, terms.population)
    name = population.name
    if not reader.can_open(population.labels, SealedPart("labels", name, name)):
        return None
    can_link = reader.can_open(population.manifest, SealedPart("manifest", name, name))
    linked = find_linked(reader, population) if can_link else ()
    standard = Standard(find_tries(reader.state, terms), linked)
    labels = labels_of(reader, population)
    return check_sufficiency(terms, population.kind, population.census, labels, standard)


def require_units(reader: Transaction | None, terms: Terms) -> Sufficiency | None:
    """Refuse a plan that a flawless arm would fail."""
    checked = check_units(reader, terms)
    if checked and checked.refusal:
        raise checked.refusal
    return checked


def require_a_scope_left(reader: Transaction, plan: Plan, linked: Linked) -> None:
    """Links since the plan was approved may have left it too few units for any claim."""
    terms = plan.terms
    population = reader.state.existing(POPULATIONS, terms.population)
    labels, standard = labels_of(reader, population), Standard(plan.tries, linked)
    checked = check_sufficiency(terms, population.kind, population.census, labels, standard)
    lost = {gate.scope for gate in checked.gates if gate.mistakes is None}
    if checked.refusal and lost == {*terms.scopes}:
        raise Insufficient(
            "insufficient",
            f"Links have made some of its repositories one. {checked.refusal.message}",
            f"Hand it to development with `heldout population open {population.name}`.",
        )


def find_linked(reader: Transaction, population: Population) -> tuple[tuple[str, ...], ...]:
    if not count_links(reader.state, population, reader.read):
        return ()
    return find_linked_in(reader.view, manifest_of(reader, population))


def find_linked_in(view: View, manifest: Manifest) -> tuple[tuple[str, ...], ...]:
    """Return the opaque ids of the repositories that the ledger's links make one."""
    key, by_identity = bytes.fromhex(manifest.id_key), defaultdict(list)
    for name in {row.repository for row in manifest.inputs if row.repository}:
        by_identity[identity_named(view, name)[0]].append(opaque_id(key, "group", name))
    return tuple(sorted(tuple(sorted(own)) for own in by_identity.values() if len(own) > 1))


def list_claims(view: View, terms: Terms, sources: Sources | None) -> dict[str, ArmClaim]:
    """Return what each candidate would claim, if the plan were registered now."""
    count = view.state.existing(POPULATIONS, terms.population).units
    is_default = bool(sources and sources.default_unit == "case")
    holds_for = describe_units(terms, is_default, sources.number if sources else count)
    tries, find_verdicts = find_tries(view.state, terms), verdict_finder(view)
    return {
        arm: make_claim(view.state, terms, arm, tries, holds_for, find_verdicts)
        for arm in terms.list_candidates()
    }


def list_plan_cautions(
    terms: Terms, checked: Sufficiency | None, claims: dict[str, ArmClaim]
) -> list[str]:
    cautions = list[str]()
    for arm, claim in claims.items():
        lines = (*claim.describe_standard(), *claim.list_cautions())
        is_alone = len(claims) == 1
        cautions += (ln if is_alone or ln in claim.holds_for else f"{arm}: {ln}" for ln in lines)
    if checked:
        cautions += checked.cautions
    elif terms.scoring == 1:
        cautions.append("It has scoring version 1, which takes every case for independent.")
    else:
        cautions.append(
            "These counts take every case for independent. Only a custodian's or a reviewer's "
            "key can count each gate's repositories or groups."
        )
    return list(dict.fromkeys(cautions))


def verdict_finder(view: View) -> FindVerdicts:
    """Return what gives a plan's verdicts, even where format version 1 did not record them."""

    @cache
    def measure(name: str) -> Verdicts | None:
        with suppress(HeldoutError):
            return verdicts_of(remeasured(release_of(view.state, name), view.read_artifact))
        return None

    def find(plan: Plan) -> Verdicts | None:
        return plan.verdicts or measure(plan.terms.name)

    return find
