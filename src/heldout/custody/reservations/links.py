"""The event that links two names of one repository, and gives both the stricter state."""

from collections import defaultdict
from collections.abc import Iterator

from heldout.custody.reservations.identities import Mark, identity_of, merge
from heldout.custody.reservations.influence import reckon
from heldout.custody.reservations.name_lists import keep_name_lists
from heldout.custody.reservations.rosters import RosterEvent, checked_key, read_rows
from heldout.errors import format_count
from heldout.ledger.chain import View
from heldout.ledger.encoding import Record, Text, encode
from heldout.ledger.events import ReadArtifact, Step


class Link(Record, frozen=True):
    """Two names of one repository. The public copy has hashed names and no reason."""

    repository: Text
    same_as: Text
    reason: Text | None = None


def digested(ledger: str, rows: list[Link]) -> bytes:
    keyed = [Link(checked_key(ledger, r.repository), checked_key(ledger, r.same_as)) for r in rows]
    return encode(sorted(keyed, key=encode))


class RepositoriesLinked(RosterEvent, frozen=True, tag="repositories.linked/1"):
    stream = "links"

    def apply(self, step: Step) -> str:
        mark = Mark(step.position, self.topic(), self.roster.names)
        keep_name_lists(step.state, self.name_lists())
        groups = list(_groups(read_rows(step.read_artifact(self.roster.keys), Link)))
        for keys in groups:
            merge(step.state, keys, mark)
        reckon(step, dict(identity_of(step.state, keys[0]) for keys in groups).values())
        return "recorded"

    def keys_at_stake(self, read: ReadArtifact) -> list[str]:
        return names_in(read_rows(read(self.roster.keys), Link))

    def describe(self) -> str:
        return f"link {format_count(self.roster.rows, 'pair')} of names, each as one repository"

    def list_cautions(self, view: View) -> Iterator[str]:
        names = set[str]()
        for row in read_rows(view.read_artifact(self.roster.keys), Link):
            root, one = identity_of(view.state, row.repository)
            other_root, other = identity_of(view.state, row.same_as)
            if root != other_root:
                names |= {*one.populations} & {*other.populations}
        for name in sorted(names):
            yield f"This makes two repositories of {name} one, so its claims rest on fewer units."

    def digests(self, ledger: str, read: ReadArtifact) -> dict[str, bytes]:
        rows = read_rows(read(self.roster.names), Link)
        traces = self.roster.name_list().traced(ledger, names_in(rows))
        return {self.roster.keys: digested(ledger, rows)} | traces


def names_in(rows: list[Link]) -> list[str]:
    return [name for row in rows for name in (row.repository, row.same_as)]


def _groups(links: list[Link]) -> Iterator[list[str]]:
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
