"""Decodes decrypted labels and observations, and refuses any that contradict the ledger."""

from typing import TypeVar

import msgspec

from heldout.custody.model import Observation
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.census import Census
from heldout.custody.populations.kinds import Kind
from heldout.errors import Invalid
from heldout.ledger.sealed_part import content_of
from heldout.scoring.kind_scoring import NO_DECISION, AnyLabels, load_scoring
from heldout.scoring.observed import Observed

PartT = TypeVar("PartT")


def decode_opening(opening: bytes, decoder: msgspec.json.Decoder[PartT], subject: str) -> PartT:
    try:
        return decoder.decode(content_of(opening, subject))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        # The decoder's own message may quote a label.
        raise Invalid("unreadable_part", f"heldout cannot read {subject}.", NO_DECISION) from None


def read_labels(opening: bytes, population: str, kind: Kind, census: Census) -> AnyLabels:
    scoring = load_scoring(kind)
    decoder = msgspec.json.Decoder(scoring.labels_type)
    labels: AnyLabels = decode_opening(opening, decoder, f"labels/{population}")
    has_repeats = len({case.id for case in labels.cases}) < len(labels.cases)
    if has_repeats or scoring.take_census(labels) != census or census.remark("undeclared"):
        raise Invalid("census_contradicted", "The labels contradict the census.", NO_DECISION)
    return labels


def read_observation(opening: bytes, plan: str, arm: str, kind: Kind) -> Observed:
    decoder = msgspec.json.Decoder(load_scoring(kind).observed_type)
    observed: Observed = decode_opening(opening, decoder, f"observation/{plan}/{arm}")
    return observed


def require_whole(
    observed: Observed,
    arm: str,
    sealed: Observation,
    terms: Terms,
    kind: Kind,
    inputs: set[str],
    cases: set[str],
) -> None:
    if not observed.covers(inputs, cases):
        raise Invalid(
            "unread_input",
            f"The observation of {arm} does not cover exactly the population.",
            NO_DECISION,
        )
    scoring = load_scoring(kind)
    if scoring.count_totals(observed, len(inputs), terms, arm) != sealed.totals:
        raise Invalid(
            "totals_contradicted", f"The observation of {arm} contradicts its totals.", NO_DECISION
        )
    if observed.digest_results() != sealed.results:
        raise Invalid(
            "run_contradicted",
            f"The observation of {arm} is not what its run sealed, input by input.",
            NO_DECISION,
        )
    scoring.require_measurable(observed, terms, arm)
    require_cost(observed, arm, terms)


def require_cost(observed: Observed, arm: str, terms: Terms) -> None:
    compare = terms.compare
    for name in (compare.candidate, compare.baseline) if compare and compare.lower_cost else ():
        if arm in terms.components(name) and not observed.get_cost():
            raise Invalid(
                "cost_needed",
                f"The plan claims a lower cost, and none is recorded for {arm}.",
                "Seal it with --cost, or with a cost column among its predictions.",
            )
