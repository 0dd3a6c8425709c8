"""The event that links two names of one repository, and gives both the stricter state."""

from collections import defaultdict
from collections.abc import Iterator

from heldout.custody.reservations.identities import (
    EventNamingRepoOrRecord,
    find_repo_or_record_history,
    merge_linked_repository_histories,
)
from heldout.custody.reservations.influence import open_or_contaminate_populations
from heldout.custody.reservations.name_lists import store_repository_name_lists
from heldout.custody.reservations.rosters import (
    RepositoryListEvent,
    decode_repository_json_rows,
    hash_canonical_repository_name,
)
from heldout.errors import format_count
from heldout.ledger.chain import View
from heldout.ledger.encoding import Record, Text, encode
from heldout.ledger.events import ArtifactReaderFunction, Step


class RepositoryAliasPair(Record, frozen=True):
    """Two names of one repository. The public copy has hashed names and no reason."""

    repository: Text
    same_as: Text
    reason: Text | None = None


def encode_hashed_repository_aliases(ledger: str, rows: list[RepositoryAliasPair]) -> bytes:
    keyed = [
        RepositoryAliasPair(
            hash_canonical_repository_name(ledger, r.repository), hash_canonical_repository_name(ledger, r.same_as)
        )
        for r in rows
    ]
    return encode(sorted(keyed, key=encode))


class RepositoriesLinked(RepositoryListEvent, frozen=True, tag="repositories.linked/1"):
    stream = "links"

    def apply_event_to_state(self, step: Step) -> str:
        mark = EventNamingRepoOrRecord(step.position, self.topic(), self.roster.names)
        store_repository_name_lists(step.state, self.get_repository_name_lists())
        groups = list(
            _group_linked_repositories(
                decode_repository_json_rows(step.read_artifact(self.roster.keys), RepositoryAliasPair)
            )
        )
        for keys in groups:
            merge_linked_repository_histories(step.state, keys, mark)
        open_or_contaminate_populations(
            step, dict(find_repo_or_record_history(step.state, keys[0]) for keys in groups).values()
        )
        return "recorded"

    def read_affected_reservation_keys(self, read: ArtifactReaderFunction) -> list[str]:
        return list_linked_repository_names(decode_repository_json_rows(read(self.roster.keys), RepositoryAliasPair))

    def describe(self) -> str:
        return f"link {format_count(self.roster.rows, 'pair')} of names, each as one repository"

    def list_reviewer_cautions(self, view: View) -> Iterator[str]:
        names = set[str]()
        for row in decode_repository_json_rows(view.read_artifact(self.roster.keys), RepositoryAliasPair):
            root, one = find_repo_or_record_history(view.state, row.repository)
            other_root, other = find_repo_or_record_history(view.state, row.same_as)
            if root != other_root:
                names |= {*one.populations} & {*other.populations}
        for name in sorted(names):
            yield f"This makes two repositories of {name} one, so its claims rest on fewer units."

    def compute_hashed_name_artifacts(self, ledger: str, read: ArtifactReaderFunction) -> dict[str, bytes]:
        rows = decode_repository_json_rows(read(self.roster.names), RepositoryAliasPair)
        traces = self.roster.make_repository_name_list_ref().compute_repo_name_digests_artifact(
            ledger, list_linked_repository_names(rows)
        )
        return {self.roster.keys: encode_hashed_repository_aliases(ledger, rows)} | traces


def list_linked_repository_names(rows: list[RepositoryAliasPair]) -> list[str]:
    return [name for row in rows for name in (row.repository, row.same_as)]


def _group_linked_repositories(links: list[RepositoryAliasPair]) -> Iterator[list[str]]:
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
