"""Combine the sealed per-input results of a completed run into one sealed observation."""

import msgspec

from heldout import progress
from heldout.client.transaction import Transaction
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import POPULATIONS, find_observation, require_unadmitted_plan
from heldout.custody.plans.terms import Terms
from heldout.custody.runs.leases import RUNS, InputResult, list_run_results, require_completed_run
from heldout.custody.runs.observations import ObservationSealed
from heldout.kinds.detection.findings import SealedRunResult, merge_input_results
from heldout.ledger.encoding import encode
from heldout.ledger.events import Event
from heldout.scoring.kind_scoring import load_scoring
from heldout.scoring.openings import decode_opening


def seal_completed_runs(transaction: Transaction, plan: str) -> list[Event]:
    terms = require_unadmitted_plan(transaction.state, plan).terms
    arms = [arm for arm in terms.arms if transaction.state.get(RUNS, f"{plan}/{arm}")]
    for arm in arms:
        require_completed_run(transaction.state, terms, arm)
    return [
        _seal_run_observation(transaction, terms, arm)
        for arm in arms
        if not find_observation(transaction.state, f"{plan}/{arm}")
    ]


def unseal_run_result(
    transaction: Transaction, result: InputResult, part: SealedPart
) -> tuple[SealedRunResult, bytes]:
    """Decrypt one input's result, and return it with a zip of the arm's report and logs."""
    header, line, written = transaction.unseal(result.sealed, part).split(b"\n", 2)
    return decode_opening(
        header + b"\n" + line, msgspec.json.Decoder(SealedRunResult), part.subject
    ), written


def _seal_run_observation(transaction: Transaction, terms: Terms, arm: str) -> ObservationSealed:
    run_id = f"{terms.name}/{arm}"
    results, outputs = list_run_results(transaction.state, run_id), list[SealedRunResult]()
    part = SealedPart("result", run_id, terms.population)
    for result in results:
        progress.report(f"Reading the results of {arm}", len(outputs), len(results))
        outputs.append(unseal_run_result(transaction, result, part)[0])
    observed = merge_input_results(outputs)
    kind = transaction.state.get_existing(POPULATIONS, terms.population).kind
    totals = load_scoring(kind).count_totals(observed, len(observed.inputs), terms, arm)
    sealed = transaction.seal(encode(observed), SealedPart("observation", run_id, terms.population))
    return ObservationSealed(terms.name, terms.digest(), arm, sealed, totals)
