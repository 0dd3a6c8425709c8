"""Decodes decrypted labels and observations, and refuses any that contradict the ledger."""

from typing import TypeVar

import msgspec

from heldout.custody.model import Observation
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.census import Census
from heldout.custody.populations.kinds import Kind
from heldout.errors import Invalid
from heldout.ledger.sealed_part import extract_content
from heldout.scoring.kind_scoring import NO_VERDICT_ADVICE, PopulationLabels, load_scoring
from heldout.scoring.observed import ArmOutput

PartT = TypeVar("PartT")


def decode_opening(opening: bytes, decoder: msgspec.json.Decoder[PartT], subject: str) -> PartT:
    try:
        return decoder.decode(extract_content(opening, subject))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        # The decoder's own message may quote a label.
        raise Invalid(
            "unreadable_part", f"heldout cannot read {subject}.", NO_VERDICT_ADVICE
        ) from None


def read_labels(opening: bytes, population: str, kind: Kind, census: Census) -> PopulationLabels:
    scoring = load_scoring(kind)
    decoder = msgspec.json.Decoder(scoring.labels_type)
    labels: PopulationLabels = decode_opening(opening, decoder, f"labels/{population}")
    has_repeats = len({case.id for case in labels.cases}) < len(labels.cases)
    if has_repeats or scoring.take_census(labels) != census or census.sum_remarks("undeclared"):
        raise Invalid("census_contradicted", "The labels contradict the census.", NO_VERDICT_ADVICE)
    return labels


def read_observation(opening: bytes, plan: str, arm: str, kind: Kind) -> ArmOutput:
    decoder = msgspec.json.Decoder(load_scoring(kind).observed_type)
    observed: ArmOutput = decode_opening(opening, decoder, f"observation/{plan}/{arm}")
    return observed


def require_complete(
    observed: ArmOutput,
    arm: str,
    sealed: Observation,
    terms: Terms,
    kind: Kind,
    inputs: set[str],
    cases: set[str],
) -> None:
    if not observed.covers_exactly(inputs, cases):
        raise Invalid(
            "unread_input",
            f"The observation of {arm} does not cover exactly the population.",
            NO_VERDICT_ADVICE,
        )
    scoring = load_scoring(kind)
    if scoring.count_totals(observed, len(inputs), terms, arm) != sealed.totals:
        raise Invalid(
            "totals_contradicted",
            f"The observation of {arm} contradicts its totals.",
            NO_VERDICT_ADVICE,
        )
    if observed.digest_results() != sealed.results:
        raise Invalid(
            "run_contradicted",
            f"The observation of {arm} is not what its run sealed, input by input.",
            NO_VERDICT_ADVICE,
        )
    scoring.require_measurable(observed, terms, arm)
    require_cost_if_compared(observed, arm, terms)


def require_cost_if_compared(observed: ArmOutput, arm: str, terms: Terms) -> None:
    compare = terms.compare
    for name in (compare.candidate, compare.baseline) if compare and compare.lower_cost else ():
        if arm in terms.list_component_arms(name) and not observed.get_cost():
            raise Invalid(
                "cost_needed",
                f"The plan claims a lower cost, and none is recorded for {arm}.",
                "Seal it with --cost, or with a cost column among its predictions.",
            )
