"""From a completed run's sealed results to the arm's observation. Nothing of it is shown."""

import msgspec

from heldout import progress
from heldout.custody.model import OBSERVATIONS, unadmitted_plan
from heldout.custody.observations import ObservationSealed
from heldout.custody.resealing import Part
from heldout.custody.runs import RUNS, completed_run, results_of
from heldout.custody.terms import Terms
from heldout.intake.observation import require_families
from heldout.ledger.events import Event
from heldout.ledger.records import encode
from heldout.operations.writing import Writing
from heldout.scoring.observed import Said, gathered, totals_of
from heldout.scoring.openings import decoded


def collected(writing: Writing, plan: str) -> list[Event]:
    terms = unadmitted_plan(writing.state, plan).terms
    arms = [arm for arm in terms.arms if writing.state.get(RUNS, f"{plan}/{arm}")]
    for arm in arms:
        completed_run(writing.state, terms, arm)
    return [
        _observation(writing, terms, arm)
        for arm in arms
        if not writing.state.get(OBSERVATIONS, f"{plan}/{arm}")
    ]


def _observation(writing: Writing, terms: Terms, arm: str) -> ObservationSealed:
    of, said = f"{terms.name}/{arm}", list[Said]()
    part, results = Part("result", of, terms.population), results_of(writing.state, of)
    for result in results:
        progress.report(f"Collecting the results of {arm}", len(said), len(results))
        header, line, _ = writing.unseal(result.sealed, part).split(b"\n", 2)
        said.append(decoded(header + b"\n" + line, msgspec.json.Decoder(Said), part.subject))
    observed = gathered(said)
    require_families([finding for each in said for finding in each.findings], terms, arm)
    sealed = writing.seal(encode(observed), Part("observation", of, terms.population))
    totals = totals_of(observed, len(observed.inputs))
    return ObservationSealed(terms.name, terms.digest(), arm, sealed, totals)
