"""From a completed run's sealed results to the arm's observation. Nothing of it is shown."""

from collections.abc import Iterator

import msgspec

from heldout import progress
from heldout.client.transaction import Transaction
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import POPULATIONS, observation_of, unadmitted_plan
from heldout.custody.plans.terms import Terms
from heldout.custody.runs.leases import RUNS, InputResult, completed_run, results_of
from heldout.custody.runs.observations import ObservationSealed
from heldout.kinds.detection.findings import Said, gathered
from heldout.ledger.encoding import encode
from heldout.ledger.events import Event
from heldout.scoring.kind_scoring import load_scoring
from heldout.scoring.openings import decode_opening


def collected(transaction: Transaction, plan: str) -> list[Event]:
    terms = unadmitted_plan(transaction.state, plan).terms
    arms = [arm for arm in terms.arms if transaction.state.get(RUNS, f"{plan}/{arm}")]
    for arm in arms:
        completed_run(transaction.state, terms, arm)
    return [
        _observation(transaction, terms, arm)
        for arm in arms
        if not observation_of(transaction.state, f"{plan}/{arm}")
    ]


def open_results(transaction: Transaction, terms: Terms, arm: str) -> Iterator[tuple[Said, bytes]]:
    """Yield each result of the arm's run, with the zip of what the arm wrote."""
    of = f"{terms.name}/{arm}"
    results = results_of(transaction.state, of)
    for done, result in enumerate(results):
        progress.report(f"Reading the results of {arm}", done, len(results))
        yield open_result(transaction, result, SealedPart("result", of, terms.population))


def open_result(
    transaction: Transaction, result: InputResult, part: SealedPart
) -> tuple[Said, bytes]:
    header, line, written = transaction.unseal(result.sealed, part).split(b"\n", 2)
    return decode_opening(header + b"\n" + line, msgspec.json.Decoder(Said), part.subject), written


def _observation(transaction: Transaction, terms: Terms, arm: str) -> ObservationSealed:
    observed = gathered([said for said, _ in open_results(transaction, terms, arm)])
    part = SealedPart("observation", f"{terms.name}/{arm}", terms.population)
    kind = transaction.state.existing(POPULATIONS, terms.population).kind
    totals = load_scoring(kind).count_totals(observed, len(observed.inputs), terms, arm)
    sealed = transaction.seal(encode(observed), part)
    return ObservationSealed(terms.name, terms.digest(), arm, sealed, totals)
