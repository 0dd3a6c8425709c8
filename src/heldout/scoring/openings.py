"""Reading opened parts, and refusing those that contradict what was approved."""

from typing import TypeVar

import msgspec

from heldout.custody.census import Census, Detection
from heldout.custody.model import Observation
from heldout.custody.runs import results_digest
from heldout.custody.terms import Terms
from heldout.errors import Invalid
from heldout.ledger.sealed import content_of
from heldout.scoring.cases import Labels, census_of
from heldout.scoring.observed import Findings, Observed, commitment_to, covers, totals_of

Part = TypeVar("Part")
_NO_DECISION = "This is no verdict on any arm. Whoever sealed it must explain."
_OBSERVED: msgspec.json.Decoder[Observed] = msgspec.json.Decoder(Observed)


def decoded(opening: bytes, decoder: msgspec.json.Decoder[Part], subject: str) -> Part:
    try:
        return decoder.decode(content_of(opening, subject))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        # The decoder's own message may quote a label.
        raise Invalid("unreadable_part", f"heldout cannot read {subject}.", _NO_DECISION) from None


def read_labels(opening: bytes, population: str, kind: Detection, census: Census) -> Labels:
    labels = decoded(opening, msgspec.json.Decoder(Labels), f"labels/{population}")
    distinct = len({case.id for case in labels.cases})
    if distinct != len(labels.cases) or census_of(labels, kind) != census:
        raise Invalid("census_contradicted", "The labels contradict the census.", _NO_DECISION)
    return labels


def read_observation(opening: bytes, plan: str, arm: str) -> Observed:
    return decoded(opening, _OBSERVED, f"observation/{plan}/{arm}")


def require_whole(
    observed: Observed,
    arm: str,
    sealed: Observation,
    terms: Terms,
    inputs: set[str],
    cases: set[str],
) -> None:
    if not covers(observed, inputs, cases):
        raise Invalid(
            "unread_input",
            f"The observation of {arm} does not cover exactly the population.",
            _NO_DECISION,
        )
    if totals_of(observed, len(inputs)) != sealed.totals:
        raise Invalid(
            "totals_contradicted", f"The observation of {arm} contradicts its totals.", _NO_DECISION
        )
    if _results_of(observed) != sealed.results:
        raise Invalid(
            "run_contradicted",
            f"The observation of {arm} is not what its run sealed, input by input.",
            _NO_DECISION,
        )
    require_countable(sealed.totals.form, arm, terms)


def _results_of(observed: Observed) -> str | None:
    """So that whoever collected a run's results cannot have changed one."""
    if not isinstance(observed, Findings) or observed.ran is None:
        return None
    ran, inputs = observed.ran, observed.inputs
    made = [commitment_to(key, ran[key], inputs[key]) for key in inputs if key in ran]
    return results_digest(made) if ran.keys() == inputs.keys() else ""


def require_countable(form: str, arm: str, terms: Terms) -> None:
    if form == "verdicts" and "precision_with_unmatched" in terms.gates:
        raise Invalid(
            "findings_needed",
            f"The plan counts findings that answer no case, and {arm} gave only verdicts.",
            "Seal SARIF, or set `count_unmatched = false` in the plan.",
        )
