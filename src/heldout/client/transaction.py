"""A transaction: the ledger's state and the user's key, for one attempt at a commit."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import copy
from functools import partial

from heldout.custody.authority.actors import ACTORS, KEY_HOLDERS, Role, find_grant, require_role
from heldout.custody.authority.part_readers import SealedPart, make_names_part
from heldout.custody.reservations.name_lists import NameList, SealedNames, encode_traces
from heldout.custody.reservations.rosters import Roster
from heldout.custody.reviews.proposals import Action, ProposalMade, make_proposal
from heldout.custody.reviews.review_policy import get_review_policy
from heldout.custody.storage.resealing import find_keys_with_copy, list_sealed_copies
from heldout.errors import Refused
from heldout.ledger.chain import View
from heldout.ledger.encoding import digest, encode
from heldout.ledger.events import Event, ReadArtifact, Step
from heldout.ledger.keys import PrivateKey
from heldout.ledger.log import utc_timestamp
from heldout.ledger.sealed_part import Sealed, extract_content
from heldout.ledger.state import Row
from heldout.projections.proposal_review import describe_permanent_losses


class Transaction:
    """One attempt at a commit. Its artifacts reach the store only once the rules have passed."""

    def __init__(
        self,
        key: PrivateKey,
        view: View,
        confirm: Callable[[list[str]], None],
        earlier: "Transaction | None" = None,
    ) -> None:
        """Begin an attempt, reusing the artifacts of an `earlier` one that lost a race."""
        self._key, self._confirm = key, confirm
        self.artifacts: dict[str, bytes] = earlier.artifacts if earlier else {}
        self._seals: dict[object, Sealed] = earlier._seals if earlier else {}
        # A method would make a cycle, which keeps the artifacts until the collector next runs.
        self.read = partial(_read_artifact, self.artifacts, view.read_artifact)
        self.view, self.state = view._replace(read_artifact=self.read), view.state
        self.ledger, self.time = view.checkpoint.ledger, utc_timestamp()
        actor = view.state.get(ACTORS, view.state.get(KEY_HOLDERS, key.public) or "")
        if actor is None:
            raise Refused(
                "unknown_key",
                "No actor of this ledger has this key.",
                "Check --key and --ledger. `heldout role list` shows the keys.",
            )
        if not actor.working_key or actor.working_key.key != key.public:
            raise Refused(
                "key_retired",
                f"This key of {actor.name}'s is retired or compromised, and signs nothing new.",
                "Use the current key. With none, someone else must run `heldout key replace`.",
            )
        self.actor, self.key_id = actor.name, actor.working_key.id

    def make_rule_step(self) -> Step:
        return self.view.begin_step(self.actor, self.time)

    def require_role(self, roles: tuple[Role, ...], population: str | None, action: str) -> None:
        require_role(self.make_rule_step(), roles, population, action)

    def copy_with_events(self, *events: Event) -> "Transaction":
        """Return a copy of the transaction whose state has these events applied."""
        later = copy(self)
        for event in events:
            step = later.make_rule_step()
            step.admit(event)
            later.view, later.state = later.view._replace(state=step.state), step.state
        return later

    def add_artifact(self, data: bytes) -> str:
        address = digest(data)
        self.artifacts[address] = data
        return address

    def store_roster(
        self,
        rows: list[Row],
        encode_digests: Callable[[str, list[Row]], bytes],
        names: Iterable[str] = (),
        population: str | None = None,
    ) -> Roster:
        """Store rows about repositories both encrypted and as digests. `names` get traces."""
        sealing = self.seal_names(encode(rows), names, population)
        keys = self.add_artifact(encode_digests(self.ledger, rows))
        return Roster(keys, sealing.sealed.commitment, len(rows), sealing)

    def seal_names(
        self, content: bytes, names: Iterable[str], population: str | None
    ) -> SealedNames:
        sealed = self.seal(content, make_names_part(population))
        return SealedNames(sealed, self.add_artifact(encode_traces(self.ledger, names)))

    def read_name_list(self, listed: NameList) -> bytes:
        if not listed.sealing:
            return self.read(listed.address)
        part = make_names_part(listed.population)
        return extract_content(self.unseal(listed.sealing.sealed, part), part.subject)

    def read_name_list_if_allowed(self, listed: NameList) -> bytes | None:
        sealing = listed.sealing
        if sealing and not self.can_unseal(sealing.sealed, make_names_part(listed.population)):
            return None
        return self.read_name_list(listed)

    def can_unseal(self, sealed: Sealed, part: SealedPart) -> bool:
        """Return whether a sealed part is encrypted to the user's key, and their role allows it."""
        grant = find_grant(self.state, self.actor, part.keeper_roles, part.population, self.time)
        return bool(grant) and self.key_id in find_keys_with_copy(self.state, sealed)

    def seal(self, content: bytes, part: SealedPart, salt: str | None = None) -> Sealed:
        from heldout.ledger.encryption import make_salted_opening

        readers = part.choose_recipient_keys(self.state, self.time)
        # Kept across attempts, so that a large part does not lose every race.
        key = content, part, tuple(readers)
        if key not in self._seals:
            self._seals[key] = self.reseal(
                make_salted_opening(content, part.subject, salt), readers
            )
        return self._seals[key]

    def reseal(self, opening: bytes, readers: dict[int, str]) -> Sealed:
        from heldout.ledger.encryption import encrypt_opening

        sealed, self.artifacts[sealed.artifact] = encrypt_opening(opening, readers)
        return sealed

    def unseal(self, sealed: Sealed, part: SealedPart) -> bytes:
        """Decrypt a sealed part. If its newest copy is damaged, try the older ones."""
        from heldout.ledger.encryption import decrypt_opening

        self.require_role(part.keeper_roles, part.population, f"read {part.subject}")
        readable = [
            copy for copy in list_sealed_copies(self.state, sealed) if self.key_id in copy.readers
        ]
        oldest, *newer = readable or [sealed]
        for candidate in reversed(newer):
            with suppress(Refused):
                return decrypt_opening(
                    candidate, self.read(candidate.artifact), self._key, part.subject
                )
        return decrypt_opening(oldest, self.read(oldest.artifact), self._key, part.subject)

    def propose(self, action: Action) -> ProposalMade:
        proposal = make_proposal(action, self.state, self.view.checkpoint.size + 1)
        if get_review_policy(self.state).solo:
            self.check_event(proposal)
            if irreversible := describe_permanent_losses(
                self.state, self.make_rule_step().preview_consequences(action)
            ):
                self._confirm(irreversible)
        return proposal

    def check_event(self, event: Event) -> None:
        """Raise now if the rules would refuse an event, before any costly or private work."""
        self.make_rule_step().admit(event)


def _read_artifact(new: dict[str, bytes], stored: ReadArtifact, address: str) -> bytes:
    return new[address] if address in new else stored(address)
