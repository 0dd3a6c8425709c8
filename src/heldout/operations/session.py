"""An open ledger, and the one way to write to it."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, Self

from heldout.custody.authority import ACTORS, KEY_HOLDERS, Role, require_role
from heldout.custody.policy import policy_of
from heldout.custody.proposals import Action, ProposalMade, proposal_of
from heldout.custody.resealing import READERS, Part, copies
from heldout.custody.rosters import Roster
from heldout.custody.rulebook import RULEBOOK
from heldout.errors import BadInput, Refused
from heldout.ledger.chain import REQUESTS, Admitted, View
from heldout.ledger.events import Event, Request, Step
from heldout.ledger.folder import FolderStore
from heldout.ledger.keys import PrivateKey
from heldout.ledger.log import Decision, Log, now
from heldout.ledger.memory import Memory, default_folder
from heldout.ledger.pins import Pin
from heldout.ledger.records import digest, encode
from heldout.ledger.sealed import Sealed
from heldout.ledger.state import Row
from heldout.projections.reviews import losses

PathName = str | os.PathLike[str]
Passphrase = str | Callable[[], str] | None


class Receipt(NamedTuple):
    """Where a commit's first event is."""

    stream: str
    position: int
    repeated: bool
    """True if an earlier call with the same idempotency key made it."""
    admitted: Admitted | None = None


class Ledger:
    """A ledger, and the key that signs for its user. Reading needs no key.

    `location`, `key` and `passphrase` default to HELDOUT_LEDGER (or ./.heldout), HELDOUT_KEY and
    HELDOUT_PASSPHRASE. Nothing is opened until it is needed. Use it in a `with` block.
    """

    def __init__(
        self,
        location: PathName | None = None,
        key: PathName | None = None,
        passphrase: Passphrase = None,
    ) -> None:
        self.location = os.fspath(location or os.environ.get("HELDOUT_LEDGER") or ".heldout")
        self._key_file = key or os.environ.get("HELDOUT_KEY")
        self._passphrase = passphrase or os.environ.get("HELDOUT_PASSPHRASE")
        self._log: Log | None = None
        self.confirm: Callable[[list[str]], None] = lambda losses: None
        """In a solo ledger, this first hears what a step would end for good, and may raise."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._log:
            self._log.close()
        self._log = None

    @property
    def log(self) -> Log:
        return self._log or self.connect()

    def connect(self, *, create: bool = False) -> Log:
        self.close()
        scheme, is_url, _ = self.location.partition("://")
        if is_url:
            # The rest of a URL may hold a password.
            raise BadInput(
                "unknown_store", f"heldout has no store for {scheme}:// URLs.", "Give a folder."
            )
        store = FolderStore(Path(self.location), create=create)
        self._log = Log(store, Memory(default_folder(), _edition()), RULEBOOK)
        return self._log

    @cached_property
    def key(self) -> PrivateKey:
        from heldout.formats.key_files import read_private_key

        if not self._key_file:
            raise BadInput(
                "no_key", "This needs your private key.", "Give --key FILE, or set HELDOUT_KEY."
            )
        given = self._passphrase
        return read_private_key(Path(self._key_file), given if callable(given) else lambda: given)

    def view(self, at: int | None = None) -> View:
        return self.log.current() if at is None else self.log.at(at)

    def replayed(self, at: int | None = None, pin: Pin | None = None) -> View:
        """Like `view`, but by the events alone."""
        return self.log.replay(pin).view() if at is None else self.log.at(at, pin)

    def time(self, view: View, at: int | None) -> str:
        """The clock's, unless an earlier position was asked for."""
        return now() if at is None else view.time

    def writing(self, view: View) -> "Writing":
        return Writing(self, view, {}, {})

    def commit(
        self,
        decide: Callable[["Writing"], Sequence[Event]],
        idempotency_key: str | None = None,
        request: Callable[[], object] = lambda: None,
        *,
        read_back: bool = False,
    ) -> Receipt | None:
        """Append what `decide` returns, if anything. It runs again after a lost race.

        `request` gives what was asked for, to tell a retry from another use of its key.
        """
        asked = None
        if idempotency_key:
            key = digest(os.fsencode(idempotency_key))
            asked = Request(key, self.key.fingerprint(encode((key, request()))))
        artifacts: dict[str, bytes] = {}
        seals: dict[object, Sealed] = {}
        earlier: Receipt | None = None

        def decision(view: View) -> Decision | None:
            nonlocal earlier
            writing = Writing(self, view, artifacts, seals)
            earlier = _answered(writing, asked) if asked else None
            events = () if earlier else decide(writing)
            return Decision(writing.actor, events, asked, artifacts) if events else None

        admitted = self.log.append(self.key, decision, read_back=read_back)
        if admitted is None:
            return earlier
        return Receipt(admitted.entries[0].stream, admitted.entries[0].position, False, admitted)


class Writing:
    """One attempt at a commit. Its artifacts reach the store only once the rules have passed."""

    def __init__(
        self, ledger: Ledger, view: View, artifacts: dict[str, bytes], seals: dict[object, Sealed]
    ) -> None:
        self._ledger, self.artifacts, self._seals = ledger, artifacts, seals
        self.view, self.state = view._replace(read_artifact=self.read), view.state
        self.ledger, self.time = view.checkpoint.ledger, now()
        actor = view.state.get(ACTORS, view.state.get(KEY_HOLDERS, ledger.key.public) or "")
        if actor is None:
            raise Refused(
                "unknown_key",
                "No actor of this ledger has this key.",
                "Check --key and --ledger. `heldout role list` shows the keys.",
            )
        if not actor.working_key or actor.working_key.key != ledger.key.public:
            raise Refused(
                "key_retired",
                f"This key of {actor.name}'s is retired or compromised, and signs nothing new.",
                "Use the current key. With none, someone else must run `heldout key replace`.",
            )
        self.actor, self.key_id = actor.name, actor.working_key.id

    def step(self) -> Step:
        return self.view.step(self.actor, self.time)

    def require(self, roles: tuple[Role, ...], population: str | None, to: str) -> None:
        require_role(self.step(), roles, population, to)

    def after(self, event: Event) -> "Writing":
        """For a second event of the same commit, which sees what the first did."""
        later, step = copy(self), self.step()
        step.admit(event)
        later.view, later.state = self.view._replace(state=step.state), step.state
        return later

    def put(self, data: bytes) -> str:
        address = digest(data)
        self.artifacts[address] = data
        return address

    def roster(self, rows: list[Row], digested: Callable[[str, list[Row]], bytes]) -> Roster:
        return Roster(self.put(digested(self.ledger, rows)), self.put(encode(rows)), len(rows))

    def read(self, address: str) -> bytes:
        if address in self.artifacts:
            return self.artifacts[address]
        return self._ledger.log.store.read_artifact(address)

    def seal(self, content: bytes, part: Part) -> Sealed:
        from heldout.ledger.sealing import new_opening

        readers = part.readers(self.state, self.time)
        # Kept across attempts, so that a large part does not lose every race.
        key = content, part, tuple(readers)
        if key not in self._seals:
            self._seals[key] = self.reseal(new_opening(content, part.subject), readers)
        return self._seals[key]

    def reseal(self, opening: bytes, readers: dict[int, str]) -> Sealed:
        from heldout.ledger.sealing import seal

        sealed, self.artifacts[sealed.artifact] = seal(opening, readers)
        return sealed

    def unseal(self, sealed: Sealed, part: Part) -> bytes:
        """From the newest of this key's copies that opens: a bad copy must not bury a good one."""
        from heldout.ledger.sealing import unseal

        self.require(READERS[part.kind], part.population, f"read {part.subject}")
        own = [each for each in copies(self.state, sealed) if self.key_id in each.readers]
        oldest, *newer = own or [sealed]
        for each in reversed(newer):
            with suppress(Refused):
                return unseal(each, self.read(each.artifact), self._ledger.key, part.subject)
        return unseal(oldest, self.read(oldest.artifact), self._ledger.key, part.subject)

    def propose(self, action: Action) -> ProposalMade:
        proposal = proposal_of(action, self.state, self.view.checkpoint.size + 1)
        if policy_of(self.state).solo:
            self.check(proposal)
            if ending := losses(self.state, self.step().preview(action)):
                self._ledger.confirm(ending)
        return proposal

    def check(self, event: Event) -> None:
        """Refuse now what the commit would refuse, before any costly or private work."""
        self.step().admit(event)


def _answered(writing: Writing, asked: Request) -> Receipt | None:
    earlier = writing.state.get(REQUESTS, f"{writing.actor}/{asked.key}")
    if earlier and earlier.fingerprint != asked.fingerprint:
        raise BadInput(
            "idempotency_key_reused",
            f"This idempotency key was used for another request, at event {earlier.position}.",
            "Use a new key for a new request.",
        )
    return Receipt(earlier.stream, earlier.position, True) if earlier else None


@cache
def _edition() -> str:
    """Cached state is only as good as the code that derived it, so it is named for that code."""
    package, edition = Path(__file__).parent.parent, sha256()
    for part in ("ledger", "custody"):
        for module in sorted((package / part).glob("*.py")):
            edition.update(module.read_bytes())
    return edition.hexdigest()
