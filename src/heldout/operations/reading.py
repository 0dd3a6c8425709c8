"""Heads, status and the log. None needs a key. `at` asks for the state after that many events."""

from collections.abc import Callable
from typing import get_args

from heldout.custody.authority import ACTORS
from heldout.custody.model import named
from heldout.custody.rulebook import CustodyEvent
from heldout.errors import BadInput, some
from heldout.ledger.chain import Admitted, Chain
from heldout.ledger.events import Entry, Event
from heldout.ledger.log import require_position
from heldout.ledger.state import Head
from heldout.operations.access import Ledger
from heldout.projections.heads import Logged, head_of, logged
from heldout.projections.status import Status, status_of


def head(ledger: Ledger, stream: str, *, at: int | None = None) -> Head:
    return head_of(ledger.view(at).state, stream)


def status(ledger: Ledger, *, at: int | None = None) -> Status:
    view = ledger.view(at)
    return status_of(view, ledger.time(view, at))


def log(
    ledger: Ledger,
    *,
    stream: str | None = None,
    type: str | None = None,
    actor: str | None = None,
    at: int | None = None,
) -> list[Logged]:
    """The events, verified from the first."""
    events, wanted = list[Logged](), matching(stream, type, actor)

    def keep(chain: Chain, admitted: Admitted) -> None:
        events.extend(
            logged(entry, leaf)
            for entry, leaf in zip(admitted.entries, admitted.leaves, strict=True)
            if wanted(entry) and (at is None or entry.position <= at)
        )

    chain = ledger.log.replay(visit=keep)
    require_position(at, chain.tree.size)
    if actor:
        named(chain.state, ACTORS, actor)
    if stream:
        head_of(chain.state, stream)
    return events


def matching(
    stream: str | None, type: str | None, actor: str | None
) -> Callable[[Entry[Event]], bool]:
    topics = sorted(event.topic() for event in get_args(CustodyEvent))
    if type is not None and type not in topics:
        raise BadInput("bad_value", f'No event has the type "{type}".', f"Use: {some(topics, 99)}.")
    return lambda entry: (
        stream in (None, entry.stream)
        and type in (None, entry.event.topic())
        and actor in (None, entry.actor)
    )
