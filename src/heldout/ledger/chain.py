"""Verification of commits, which is the only way to change ledger state. It does no I/O."""

from collections import deque
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from hashlib import sha256
from struct import Struct
from typing import NamedTuple

import msgspec

from heldout.errors import BadInput, HeadMoved, Refused, Untrusted
from heldout.ledger import merkle, signed_notes
from heldout.ledger.encoding import Record, encode
from heldout.ledger.events import ArtifactReaderFunction, Entry, Event, IdempotencyKeyAndFingerprint, Step
from heldout.ledger.keys import Ed25519SigningKey, SshPublicKeyString
from heldout.ledger.signed_notes import MerkleCheckpoint, SignatureToVerify
from heldout.ledger.state import STREAM_HEADS_TABLE, Head, State, Table, get_stream_version

DAMAGED_LEDGER_COPY_ADVICE = "Build nothing on this copy. A custodian can start with `heldout store recover --check`."


@dataclass(frozen=True)
class EventDecoderAndSignerLookup:
    """The functions that decode a ledger's events and choose the key to verify each commit."""

    decode: Callable[[bytes], Entry[Event]]
    signer: Callable[[State, Entry[Event]], SshPublicKeyString | None]
    """A function from the state and a commit's first entry to the key that must have signed."""


class Commit(NamedTuple):
    """A commit as it is stored: its entries' bytes, and its actor's signed checkpoint."""

    bodies: Sequence[bytes]
    note: bytes

    def hash_commit_bytes(self) -> bytes:
        return sha256(b"\n".join(self.bodies) + self.note).digest()


class View(NamedTuple):
    """A snapshot of the ledger's state and checkpoint at one position."""

    checkpoint: MerkleCheckpoint
    state: State
    read_artifact: ArtifactReaderFunction

    @property
    def last_commit_time(self) -> str:
        """The timestamp of the last commit, as its signer stated it."""
        return self.state.get_existing(_LAST_COMMIT_TIME_TABLE, "latest")

    def begin_trial_commit(self, actor: str, time: str | None = None) -> Step:
        """Start a trial of the next commit, by default with the time of the last commit."""
        return Step(self.state, actor, time or self.last_commit_time, self.checkpoint.size, self.read_artifact)


class VerifiedLedgerCommit(msgspec.Struct, frozen=True):
    """A commit that passed every check, with the Merkle tree and state changes that it produces."""

    commit: Commit
    entries: list[Entry[Event]]
    leaves: list[bytes]
    tree: merkle.MerkleTree
    checkpoint: MerkleCheckpoint
    nodes: dict[str, bytes]
    changes: State


class IdempotencyKeyUsage(Record, frozen=True):
    """The location in the log of the commit that used an idempotency key."""

    fingerprint: str
    stream: str
    position: int


IDEMPOTENCY_KEYS_TABLE = Table("request", IdempotencyKeyUsage)
MERKLE_NODE_HASHES_TABLE = Table("node", bytes)
GENESIS_AND_RECOVERY_DIGESTS_TABLE = Table("epoch", tuple[str, ...])
"""The digests of the ledger's first event and of each recovery event, under the key "all"."""
_LAST_COMMIT_TIME_TABLE = Table("clock", str)
TREE_SIZE_AND_ROOT_STRUCT = Struct(">Q32s")
SPILL_THRESHOLD_BYTES = 64 << 20
"""The bytes of events after which state moves to disk. State takes up to four times as much."""

SpillStateToDiskFunction = Callable[[State, int], State]
"""A function that moves the state at a position from memory to disk."""


class CommitChainVerifier:
    def __init__(
        self,
        rulebook: EventDecoderAndSignerLookup,
        read_artifact: ArtifactReaderFunction,
        spill: SpillStateToDiskFunction | None = None,
    ) -> None:
        self.rulebook = rulebook
        self.read_artifact = read_artifact
        self._spill, self._unspilled_bytes = spill, 0
        self.is_resumed = False
        self.state = State()
        self.tree = merkle.EMPTY_MERKLE_TREE
        self.checkpoint = MerkleCheckpoint("", 0, self.tree.compute_merkle_root())
        self.note = b""
        self.signers: dict[str, SshPublicKeyString] = {}
        """The public key that each actor last signed with."""
        self._tail: Commit | bytes = b""
        self.trail = bytearray()
        """The tree size and root after each commit that is not yet saved in the client state."""

    @property
    def last_commit_hash(self) -> bytes:
        """The fingerprint of the last commit."""
        if isinstance(self._tail, Commit):
            self._tail = self._tail.hash_commit_bytes()
        return self._tail

    def resume_from_cached_position(
        self, ledger: str, tree: merkle.MerkleTree, note: bytes, tail: bytes, state: State
    ) -> None:
        """Continue from a position that this client verified and cached earlier."""
        self.tree, self.note, self._tail, self.state = tree, note, tail, state
        self.checkpoint, self.is_resumed = MerkleCheckpoint(ledger, tree.size, tree.compute_merkle_root()), True

    def get_ledger_snapshot(self) -> View:
        return View(self.checkpoint, self.state, self.read_artifact)

    def apply_commit_to_state(self, admitted: VerifiedLedgerCommit) -> None:
        self.state.merge_changes(admitted.changes)
        if admitted.nodes:
            self.state.changes.setdefault(MERKLE_NODE_HASHES_TABLE, {}).update(admitted.nodes)
        self.tree, self.note, self._tail = admitted.tree, admitted.commit.note, admitted.commit
        self.checkpoint = admitted.checkpoint
        self.trail += TREE_SIZE_AND_ROOT_STRUCT.pack(self.tree.size, self.checkpoint.root)
        self._unspilled_bytes += sum(map(len, admitted.commit.bodies))

    def spill_state_to_disk_if_large(self) -> None:
        if self._spill and self._unspilled_bytes > SPILL_THRESHOLD_BYTES:
            self.state, self._unspilled_bytes = self._spill(self.state, self.tree.size), 0

    def build_signed_commit(
        self,
        events: Sequence[Event],
        actor: str,
        key: Ed25519SigningKey,
        time: str,
        request: IdempotencyKeyAndFingerprint | None,
        read_artifact: ArtifactReaderFunction,
    ) -> VerifiedLedgerCommit:
        """Run the rules on new events and their consequences, and sign them as the next commit."""
        step = self._create_event_rule_context(actor, time, read_artifact)
        waiting = deque(events)
        entries: list[Entry[Event]] = []
        bodies, leaves = [], []
        state, owed = step.state, step.owed
        while waiting or owed:
            event = owed[0] if owed else waiting.popleft()
            stream_state, stream = step.admit(event), event.stream
            version, is_last = get_stream_version(state, stream) + 1, not (waiting or owed)
            entry = Entry(step.position, stream, version, actor, time, is_last, event, request)
            bodies.append(body := self._encode_ledger_entry(entry))
            leaves.append(leaf := merkle.hash_merkle_leaf(body))
            entries.append(entry)
            _update_stream_head_for_entry(state, entry, stream_state, leaf)
            request = None
        tree, checkpoint, nodes = self._extend_merkle_tree(leaves)
        note = signed_notes.sign_note(checkpoint.format_checkpoint_text(), actor, key)
        return VerifiedLedgerCommit(Commit(bodies, note), entries, leaves, tree, checkpoint, nodes, step.state)

    def verify_ledger_commit(self, commit: Commit, verified: Container[SignatureToVerify] = ()) -> VerifiedLedgerCommit:
        """Check the next stored commit, in the steps that ledger/README.md numbers.

        `verified` holds signatures that are already known to be valid.
        """
        first = self.tree.size + 1
        entries = [self._decode_ledger_entry(body, position) for position, body in enumerate(commit.bodies, first)]
        leaves = [merkle.hash_merkle_leaf(body) for body in commit.bodies]
        tree, checkpoint, nodes = self._extend_merkle_tree(leaves)
        self._check_commit_signature(entries[0], commit.note, checkpoint, verified)
        _check_entries_form_one_commit(entries)
        step = self._replay_entries_through_rules(entries, leaves)
        if step.owed:
            owed = step.owed[0].topic()
            raise make_damaged_event_error("broken_rule", tree.size, f"its commit lacks the {owed} that must follow")
        return VerifiedLedgerCommit(commit, entries, leaves, tree, checkpoint, nodes, step.state)

    def build_mid_commit_snapshot(self, admitted: VerifiedLedgerCommit, position: int) -> View:
        """Return a snapshot of the ledger at a position in the middle of a commit."""
        count = position - self.tree.size
        state = State(self.state.base)
        state.merge_changes(self.state)
        state.merge_changes(self._replay_entries_through_rules(admitted.entries[:count], admitted.leaves[:count]).state)
        return View(self._extend_merkle_tree(admitted.leaves[:count])[1], state, self.read_artifact)

    def _create_event_rule_context(self, actor: str, time: str, read_artifact: ArtifactReaderFunction) -> Step:
        step = Step(self.state, actor, time, self.tree.size, read_artifact)
        step.state.put(_LAST_COMMIT_TIME_TABLE, "latest", time)
        return step

    def _extend_merkle_tree(self, leaves: list[bytes]) -> tuple[merkle.MerkleTree, MerkleCheckpoint, dict[str, bytes]]:
        nodes: dict[str, bytes] = {}
        tree = self.tree.with_leaves_appended(leaves, nodes)
        ledger = self.checkpoint.ledger or leaves[0].hex()
        return tree, MerkleCheckpoint(ledger, tree.size, tree.compute_merkle_root()), nodes

    def _encode_ledger_entry(self, entry: Entry[Event]) -> bytes:
        # Types are checked on decoding only, and one unreadable event would end the ledger.
        try:
            body = encode(entry)
            if self.rulebook.decode(body) != entry:
                raise ValueError("a value has the wrong type")
        except (msgspec.ValidationError, TypeError, ValueError) as error:
            raise BadInput(
                "bad_value", f"{entry.event.topic()} cannot be recorded: {error}.", "Correct that value and try again."
            ) from None
        return body

    def _decode_ledger_entry(self, body: bytes, position: int) -> Entry[Event]:
        try:
            entry = self.rulebook.decode(body)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            cause = f"it is damaged, or needs a newer heldout ({error})"
            raise make_damaged_event_error("bad_event", position, cause) from None
        if encode(entry) != body:
            raise make_damaged_event_error("bad_event", position, "its bytes are not in canonical form")
        if entry.position != position:
            raise make_damaged_event_error("bad_event", position, f"it claims position {entry.position}")
        return entry

    def _check_commit_signature(
        self, first: Entry[Event], note: bytes, checkpoint: MerkleCheckpoint, verified: Container[SignatureToVerify]
    ) -> None:
        key = self.rulebook.signer(self.state, first)
        text = checkpoint.format_checkpoint_text()
        if key:
            claim = note, text, first.actor, key
            if claim in verified or signed_notes.has_single_valid_signature(*claim):
                self.signers[first.actor] = key
                return
        if note.startswith(text):
            reason, cause = "bad_signature", f"the signature is not {first.actor}'s"
        elif not key or signed_notes.verify_signed_note(note, first.actor, key) is None:
            reason, cause = "bad_signature", "the signature, or what it signs, was changed"
        else:
            reason, cause = "bad_event", f"the bytes are not the ones that {first.actor} signed"
        raise make_damaged_event_error(reason, first.position, cause, last=checkpoint.size)

    def _replay_entries_through_rules(self, entries: list[Entry[Event]], leaves: list[bytes]) -> Step:
        step = self._create_event_rule_context(entries[0].actor, entries[0].time, self.read_artifact)
        for entry, leaf in zip(entries, leaves, strict=True):
            try:
                stream_state = step.admit(entry.event)
                _require_next_stream_version(step.state, entry)
                _update_stream_head_for_entry(step.state, entry, stream_state, leaf)
            except Untrusted:
                raise
            except (Refused, HeadMoved, BadInput) as error:
                cause = f"{entry.event.topic()} breaks the rule {error.reason}. {error.message}"
                raise make_damaged_event_error(
                    "broken_rule", entry.position, cause.removesuffix("."), rule=error.reason
                ) from None
        return step


def _require_next_stream_version(state: State, entry: Entry[Event]) -> None:
    stream = entry.event.stream
    if entry.stream != stream or entry.version != get_stream_version(state, stream) + 1:
        raise HeadMoved(
            "wrong_version", f"It does not follow the head of {stream}.", "Decide again from the current head."
        )


def _update_stream_head_for_entry(state: State, entry: Entry[Event], stream_state: str, leaf: bytes) -> None:
    stream = entry.stream
    state.put(STREAM_HEADS_TABLE, stream, Head(stream, entry.version, stream_state, entry.position, leaf.hex()))
    if stream == "ledger":
        state.put(
            GENESIS_AND_RECOVERY_DIGESTS_TABLE,
            "all",
            (*(state.get(GENESIS_AND_RECOVERY_DIGESTS_TABLE, "all") or ()), leaf.hex()),
        )
    if request := entry.request:
        row_key = f"{entry.actor}/{request.key}"
        if state.get(IDEMPOTENCY_KEYS_TABLE, row_key):
            raise Refused("request_repeated", "Its idempotency key was used before.", "Use another.")
        state.put(IDEMPOTENCY_KEYS_TABLE, row_key, IdempotencyKeyUsage(request.fingerprint, stream, entry.position))


def _check_entries_form_one_commit(entries: list[Entry[Event]]) -> None:
    first, last = entries[0], entries[-1]
    for entry in entries:
        if entry.ends_commit != (entry is last):
            raise make_damaged_event_error("bad_commit", entry.position, "its end-of-commit flag is wrong")
        if entry.actor != first.actor or entry.time != first.time:
            raise make_damaged_event_error("bad_commit", entry.position, "its actor or time is not its commit's")


def make_damaged_event_error(reason: str, first: int, cause: str, last: int = 0, **details: object) -> Untrusted:
    """Build the error for a damaged event, or for a range if the exact event is unknown."""
    if last <= first:
        place = f"Event {first}"
    elif last - first < 8:
        place = f"Events {', '.join(map(str, range(first, last)))} and {last}"
    else:
        place = f"Events {first} to {last}"
    return Untrusted(
        reason,
        f"{place}: {cause}.",
        DAMAGED_LEDGER_COPY_ADVICE,
        position=first,
        last_position=max(first, last),
        **details,
    )
