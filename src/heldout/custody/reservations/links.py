"""The event that links two names of one repository, and gives both the stricter state."""

from collections import defaultdict
from collections.abc import Iterator

from heldout.custody.reservations.identities import IdentityMention, find_identity, merge_identities
from heldout.custody.reservations.influence import spoil_populations
from heldout.custody.reservations.name_lists import store_name_lists
from heldout.custody.reservations.rosters import RosterEvent, decode_rows, hash_canonical_name
from heldout.errors import format_count
from heldout.ledger.chain import View
from heldout.ledger.encoding import Record, Text, encode
from heldout.ledger.events import ReadArtifact, Step


class RepositoryLink(Record, frozen=True):
    """Two names of one repository. The public copy has hashed names and no reason."""

    repository: Text
    same_as: Text
    reason: Text | None = None


def encode_hashed_links(ledger: str, rows: list[RepositoryLink]) -> bytes:
    keyed = [
        RepositoryLink(
            hash_canonical_name(ledger, r.repository), hash_canonical_name(ledger, r.same_as)
        )
        for r in rows
    ]
    return encode(sorted(keyed, key=encode))


class RepositoriesLinked(RosterEvent, frozen=True, tag="repositories.linked/1"):
    stream = "links"

    def apply(self, step: Step) -> str:
        mark = IdentityMention(step.position, self.topic(), self.roster.names)
        store_name_lists(step.state, self.get_name_lists())
        groups = list(
            _find_connected_groups(
                decode_rows(step.read_artifact(self.roster.keys), RepositoryLink)
            )
        )
        for keys in groups:
            merge_identities(step.state, keys, mark)
        spoil_populations(
            step, dict(find_identity(step.state, keys[0]) for keys in groups).values()
        )
        return "recorded"

    def read_affected_keys(self, read: ReadArtifact) -> list[str]:
        return list_linked_names(decode_rows(read(self.roster.keys), RepositoryLink))

    def describe(self) -> str:
        return f"link {format_count(self.roster.rows, 'pair')} of names, each as one repository"

    def list_cautions(self, view: View) -> Iterator[str]:
        names = set[str]()
        for row in decode_rows(view.read_artifact(self.roster.keys), RepositoryLink):
            root, one = find_identity(view.state, row.repository)
            other_root, other = find_identity(view.state, row.same_as)
            if root != other_root:
                names |= {*one.populations} & {*other.populations}
        for name in sorted(names):
            yield f"This makes two repositories of {name} one, so its claims rest on fewer units."

    def compute_digest_lists(self, ledger: str, read: ReadArtifact) -> dict[str, bytes]:
        rows = decode_rows(read(self.roster.names), RepositoryLink)
        traces = self.roster.make_name_list().compute_trace_artifact(
            ledger, list_linked_names(rows)
        )
        return {self.roster.keys: encode_hashed_links(ledger, rows)} | traces


def list_linked_names(rows: list[RepositoryLink]) -> list[str]:
    return [name for row in rows for name in (row.repository, row.same_as)]


def _find_connected_groups(links: list[RepositoryLink]) -> Iterator[list[str]]:
    """Yield each group of linked keys, so that a thousand forks are merged in a single step."""
    neighbours = defaultdict(list)
    for link in links:
        neighbours[link.repository].append(link.same_as)
        neighbours[link.same_as].append(link.repository)
    seen = set()
    for start in neighbours:
        if start not in seen:
            group = [start]
            seen.add(start)
            for key in group:
                fresh = [near for near in dict.fromkeys(neighbours[key]) if near not in seen]
                seen.update(fresh)
                group.extend(fresh)
            yield group
