"""Detecting that a ledger has lost commits, from released labels or from a client's own state."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec

from heldout.custody.authority.actors import ACTORS
from heldout.custody.model import POPULATIONS
from heldout.custody.reviews.proposals import PROPOSALS, pending
from heldout.custody.storage.recovery import latest_loss
from heldout.errors import HeldoutError, Refused, Untrusted, format_count, format_list
from heldout.ledger.chain import Chain, View
from heldout.ledger.encoding import Record, encode
from heldout.ledger.log import Log
from heldout.ledger.state import HEADS, State


class _Known(Record, frozen=True):
    """One client's saved summary of the commits that were lost when a ledger was recovered."""

    seen: int
    """How many events the client had seen before the recovery."""
    detailed: int
    """How many events the client's cached state covered."""
    ended: dict[str, str]
    """The word "retired" or "contaminated", for each population that had ended so."""
    others: tuple[str, ...]


def released_unspent(state: State, has_artifact: Callable[[str], object]) -> list[str]:
    """Return the populations whose labels are released, although this history has no spend."""
    return [
        name
        for name, population in state.all(POPULATIONS).items()
        if population.state in ("available", "withdrawn") and not population.used_at
        if has_artifact(population.labels.commitment)
    ]


def require_no_lost_spend(log: Log, state: State) -> None:
    has_artifact = log.store.get_artifact
    # Another client may have spent one since the state was read.
    if names := set(released_unspent(state, has_artifact)):
        names.intersection_update(released_unspent(log.current().state, has_artifact))
    if names:
        raise spend_lost(log.store.location, sorted(names))


def spend_lost(location: str, populations: list[str]) -> Untrusted:
    return Untrusted(
        "spend_lost",
        f"{location} lacks commits: it holds the released labels of {format_list(populations)}, "
        "but no record of the spend.",
        "Use the ledger's current copy, or bring this mirror up to date. If this is all that is "
        "left, a custodian must run `heldout store recover`.",
    )


def remember_loss(log: Log, chain: Chain, recovery: int) -> Callable[[], None]:
    """Summarize the commits that this client saw and a recovery lost.

    Returns a function that saves the summary, so that later reviews can show it.
    """
    ledger = chain.checkpoint.ledger
    seen = log.memory.checkpoint(ledger)
    if not seen or seen.size < recovery:
        return lambda: None
    known = _Known(seen.size, 0, {}, ())
    with suppress(HeldoutError):
        old = log.remembered(ledger)
        size = max((head.position for head in old.all(HEADS).values()), default=0)
        known = _Known(seen.size, size, dict(_endings(old)), tuple(_others(old, chain.state)))
    return lambda: log.memory.keep_loss(ledger, recovery, encode(known))


def told_of_loss(log: Log, view: View, population: str) -> Iterator[str]:
    """Yield sentences that tell a reviewer what this client saw of the lost commits."""
    loss, known = latest_loss(view.state), _known(log, view)
    if loss and loss.position not in known:
        yield (
            f"This client saw none of the commits that the recovery at event {loss.position} lost, "
            "so it cannot tell what they did. Ask those who wrote last."
        )
    for recovery, summary in known.items():
        lost = format_count(summary.seen - recovery + 1, "event")
        yield f"This client saw {lost} that the recovery at event {recovery} lost."
        if summary.detailed < summary.seen:
            last = max(summary.detailed, recovery - 1)
            yield f"It has no record of what the events after event {last} did."
        if ending := summary.ended.get(population):
            yield f"In that history, {population} was {ending}."
        yield from (f"In that history, {other}." for other in summary.others)


def require_not_ended(log: Log, view: View, population: str) -> None:
    for summary in _known(log, view).values():
        if ending := summary.ended.get(population):
            raise Refused(
                "result_ended",
                f"This client saw that {population} was {ending}, in a commit that was lost.",
                f"Record that again: `heldout population retire {population} --reason TEXT`.",
            )


def _known(log: Log, view: View) -> dict[int, _Known]:
    kept = log.memory.losses(view.checkpoint.ledger)
    return {recovery: msgspec.json.decode(data, type=_Known) for recovery, data in kept}


def _endings(old: State) -> Iterator[tuple[str, str]]:
    for name, population in old.all(POPULATIONS).items():
        if population.state == "retired" or population.contaminated:
            yield name, "retired" if population.state == "retired" else "contaminated"


def _others(old: State, new: State) -> Iterator[str]:
    for proposal in pending(old):
        if not new.get(PROPOSALS, proposal.id):
            yield f"a proposal waited, to {proposal.action.describe()}"
    for name, actor in old.all(ACTORS).items():
        recovered = new.get(ACTORS, name)
        kept_keys = recovered.keys if recovered else ()
        compromised = {key.key for key in actor.keys if key.compromised_from}
        if compromised - {key.key for key in kept_keys if key.compromised_from}:
            yield f"a key of {name} was declared compromised"
