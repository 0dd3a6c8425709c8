"""Keeping reserved repositories and held-out cases out of a development tree."""

from collections.abc import Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

from heldout.client.connection import Connection
from heldout.client.proposing import Proposed, build_new_proposal_result, redact_and_validate_free_text
from heldout.client.transaction import Transaction
from heldout.custody.reservations.guard_allowlist import (
    AllowedRepositoryMention,
    FilesExcepted,
    encode_allowlist_digests,
)
from heldout.custody.reservations.identities import find_repository_history_by_name
from heldout.custody.reservations.repository_names import strip_repository_host
from heldout.errors import BadInput, Refused, format_list
from heldout.files.csv_writer import format_csv
from heldout.files.file_io import translate_os_errors, write_file_without_clobbering
from heldout.guarding.commit_messages import read_draft_git_commit_message, read_git_commit_messages
from heldout.guarding.guard_sarif import format_guard_sarif
from heldout.guarding.guarded_cases import load_held_out_cases_to_scan_for
from heldout.guarding.held_out_cases import HeldOutCaseIdentifierFinder, HeldOutReferenceKind, MatchedHeldOutIdentifier
from heldout.guarding.repository_urls import find_repository_urls
from heldout.guarding.reserved_names import ReservedRepositoryNameFinder
from heldout.guarding.scanning import (
    GuardMatchWithFileAndLine,
    scan_commit_messages_for_leaks,
    scan_work_tree_for_leaks,
)
from heldout.guarding.watchlist_file import read_reserved_repo_watchlist
from heldout.guarding.work_tree import GitStagedFilesReader, GitWorkTreeReader, compute_sha256
from heldout.ledger.chain import View
from heldout.ledger.events import Event
from heldout.paths import PathName
from heldout.projections.repository_census import get_repository_reservation_state, tabulate_known_repositories
from heldout.projections.results import Result
from heldout.projections.watchlist import ReservedNameWatchlist, make_reserved_name_watchlist

_ONLY_REPO_NAMES_SCANNED_WARNING = "so the guard looked only for names."


class ReportedHeldOutReference(Result, frozen=True):
    path: str
    """The path of the file that has the reference, or the commit id for a commit message."""
    line: int | None
    """The line number of the reference, or None if it is the path itself or the whole file."""
    kind: HeldOutReferenceKind
    repository: str | None
    identifier: str | None
    """The advisory id that was found, or as much of the commit id as the text gives."""
    population: str | None
    """The population that holds out the advisory, commit or file that was found."""


class Guarded(Result, frozen=True):
    passed: bool
    reason: str | None
    """Why the guard failed: `reserved_reference`, `unreadable_file` or `nothing_read`."""
    references: list[ReportedHeldOutReference]
    excepted: list[ReportedHeldOutReference]
    unreadable: dict[str, str]
    files: int
    messages: int
    bytes: int
    names: int
    """The number of reserved repository names that the guard looked for."""
    position: int
    """The ledger position at which the reserved names were read."""
    looked_for: list[HeldOutReferenceKind]
    cautions: list[str]
    """Warnings that say what the guard could not look for, and why."""


class _NamesAndCasesToScanFor(NamedTuple):
    watchlist: ReservedNameWatchlist
    full_names: dict[str, str]
    cases: HeldOutCaseIdentifierFinder | None
    cautions: list[str]


class RepositoryMentionSummary(Result, frozen=True):
    repository: str
    state: str | None
    """The repository's state in the ledger's census, or None if the ledger does not know it."""
    mentions: int
    path: str
    line: int | None


class Discovered(Result, frozen=True):
    repositories: list[RepositoryMentionSummary]
    files: int
    bytes: int

    def as_csv(self) -> str:
        """Return the repositories as a CSV table for `influence`, each marked as influenced."""
        rows = (
            (row.repository, "influenced", "", "", _describe_where_repo_is_mentioned(row), row.state)
            for row in self.repositories
        )
        return format_csv(("repository", "disposition", "influenced", "since", "reason", "state"), rows)


def guard(
    ledger: Connection,
    folder: PathName = ".",
    *,
    census: PathName | None = None,
    staged: bool = False,
    message: PathName | None = None,
    commits: str | None = None,
    sarif: PathName | None = None,
) -> Guarded:
    """Search a development tree for reserved repositories. Check `passed` on the result.

    With a key that may read the held-out cases, their advisories, commits and files are sought too.
    `census` is an exported census to use instead of the ledger, which is then never opened.

    Instead of the tree's files, `staged` reads git's index, `message` reads the file that a
    commit-msg hook is given, and `commits` reads the messages of a range such as
    "origin/main..HEAD". `sarif` is a file to write a report to.
    """
    if sum((staged, message is not None, commits is not None)) > 1:
        problem = "--staged, --message and --commits each say what to read."
        raise BadInput("usage", problem, "Give one of them, and run the guard again for another.")
    in_messages = message is not None or commits is not None
    watchlist, full_names, cases, cautions = _load_names_and_cases_to_scan_for(
        ledger, census, with_files=not in_messages
    )
    find, allowed = (
        ReservedRepositoryNameFinder(watchlist).find_reserved_repo_names_in_text,
        set[GuardMatchWithFileAndLine](),
    )
    if in_messages:
        if message is None:
            texts, unreadable = read_git_commit_messages(Path(folder), commits or "")
        else:
            texts, unreadable = {str(Path(message)): read_draft_git_commit_message(Path(message))}, {}
        scanned, prefix = scan_commit_messages_for_leaks(texts, find, cases), ""
    else:
        with closing((GitStagedFilesReader if staged else GitWorkTreeReader)(Path(folder))) as tree:
            scanned, prefix = scan_work_tree_for_leaks(tree, find, cases=cases), tree.path_prefix_from_git_root
            if exceptions := set(watchlist.exceptions):
                entries = _make_guard_allowlist_entries(tree, scanned.mentions).items()
                allowed = {m for m, entry in entries if entry.hash_allowlist_entry(watchlist.ledger) in exceptions}
        unreadable = tree.unreadable
    references = [_make_held_out_reference_result(m, full_names) for m in scanned.mentions if m not in allowed]
    # An empty message is git's to refuse.
    is_empty = not (scanned.files if in_messages else scanned.bytes)
    failures = {"reserved_reference": bool(references), "unreadable_file": bool(unreadable), "nothing_read": is_empty}
    reason = next((name for name, failed in failures.items() if failed), None)
    if sarif:
        places = [(row.kind, _escape_non_utf8_path_bytes(prefix) + row.path, row.line) for row in references]
        is_complete = not (is_empty or unreadable)
        report = format_guard_sarif(places, is_complete=is_complete, in_messages=in_messages)
        write_file_without_clobbering(Path(sarif), report, replaces=b'"runs"')
    return Guarded(
        passed=not reason,
        reason=reason,
        references=references,
        excepted=[_make_held_out_reference_result(m, full_names) for m in scanned.mentions if m in allowed],
        unreadable={_escape_non_utf8_path_bytes(path): cause for path, cause in unreadable.items()},
        files=0 if in_messages else scanned.files,
        messages=scanned.files if in_messages else 0,
        bytes=scanned.bytes,
        names=len(watchlist.names),
        position=watchlist.position,
        looked_for=["repository", *(cases.searchable_reference_kinds if cases else ())],
        cautions=cautions,
    )


def discover(ledger: Connection, folder: PathName = ".") -> Discovered:
    """List the repositories that a development tree mentions and that have no disposition yet."""
    view, tree = ledger.view(), GitWorkTreeReader(Path(folder))
    full_names = _map_short_to_full_repo_names(ledger) if ledger.begin_transaction_if_signer_valid() else {}
    reserved = ReservedRepositoryNameFinder(make_reserved_name_watchlist(view))

    def find(text: bytes) -> list[tuple[int, str]]:
        names = [
            (offset, full_names.get(name, name)) for offset, name in reserved.find_reserved_repo_names_in_text(text)
        ]
        return [*find_repository_urls(text), *names]

    scanned = scan_work_tree_for_leaks(tree, find)
    _require_all_scanned_files_read(tree, scanned.bytes)
    mentions: dict[str, list[GuardMatchWithFileAndLine]] = {}
    for mention in scanned.mentions:
        mentions.setdefault(mention.found.text, []).append(mention)
    rows = []
    for name, places in sorted(mentions.items()):
        _, identity = find_repository_history_by_name(view, name)
        if not identity.disposition:
            state = get_repository_reservation_state(view.state, identity) if identity.marks else None
            rows.append(
                RepositoryMentionSummary(
                    name, state, len(places), _escape_non_utf8_path_bytes(places[0].path), places[0].line
                )
            )
    return Discovered(rows, scanned.files, scanned.bytes)


def allow(
    ledger: Connection,
    files: Sequence[PathName],
    *,
    reason: str,
    folder: PathName = ".",
    idempotency_key: str | None = None,
) -> Proposed:
    """Propose that the guard allow the references in these files, until the files change.

    `folder` is the development tree that holds the files.
    """
    why, view, root = redact_and_validate_free_text(reason, "--reason"), ledger.view(), Path(folder).resolve()
    paths = []
    for file in map(Path, files):
        # The file itself may be a link, which the guard does not follow.
        full = file.parent.resolve() / file.name
        if not full.is_relative_to(root) or not (full.is_file() or full.is_symlink()):
            raise BadInput(
                "unusable_file", f"{file} is not a file under {root}.", "Name each file: no exception covers a folder."
            )
        paths.append(full.relative_to(root).as_posix())
    entries = list_files_naming_held_out_data(view, None, root, paths, ledger.begin_transaction_if_signer_valid())
    if not entries:
        raise Refused(
            "nothing_to_allow",
            "These files name no reserved repository, and no case that this key may read.",
            "They need no exception.",
        )

    def decide(transaction: Transaction) -> list[Event]:
        return [
            transaction.make_proposal_event(
                FilesExcepted(transaction.store_sealed_repository_roster(entries, encode_allowlist_digests), why)
            )
        ]

    return build_new_proposal_result(
        ledger, ledger.commit_ledger_events(decide, idempotency_key, lambda: ("allow", entries, why))
    )


def list_files_naming_held_out_data(
    view: View, population: str | None, folder: Path, paths: list[str] | None = None, holder: Transaction | None = None
) -> list[AllowedRepositoryMention]:
    """Return an allowlist entry for each file that names a reserved repository, or a population's.

    With `holder`, also include files that have an advisory, commit or file of the held-out cases.
    """
    tree, cases = (
        GitWorkTreeReader(folder),
        load_held_out_cases_to_scan_for(holder, population)[0] if holder else None,
    )
    scanned = scan_work_tree_for_leaks(
        tree,
        ReservedRepositoryNameFinder(make_reserved_name_watchlist(view, population)).find_reserved_repo_names_in_text,
        paths,
        cases,
    )
    _require_all_scanned_files_read(tree, scanned.files)
    return list(dict.fromkeys(_make_guard_allowlist_entries(tree, scanned.mentions).values()))


def _load_names_and_cases_to_scan_for(
    ledger: Connection, census: PathName | None, *, with_files: bool
) -> _NamesAndCasesToScanFor:
    # An unusable key must not stop a commit, but the user has to hear of it.
    if census:
        caution = f"A census has no advisories, commits or files, {_ONLY_REPO_NAMES_SCANNED_WARNING}"
        return _NamesAndCasesToScanFor(read_reserved_repo_watchlist(Path(census)), {}, None, [caution])
    view = ledger.view()
    try:
        holder = ledger.begin_ledger_transaction(view)
    except (BadInput, Refused) as error:
        why = "No key was given"
        if error.reason != "no_key":
            why = f"The key cannot be used ({error.message.rstrip('.')})"
        return _NamesAndCasesToScanFor(
            make_reserved_name_watchlist(view), {}, None, [f"{why}, {_ONLY_REPO_NAMES_SCANNED_WARNING}"]
        )
    cases, cautions = load_held_out_cases_to_scan_for(holder, with_files=with_files)
    return _NamesAndCasesToScanFor(
        make_reserved_name_watchlist(view), _map_short_to_full_repo_names(ledger), cases, cautions
    )


def _make_held_out_reference_result(
    mention: GuardMatchWithFileAndLine, full_names: dict[str, str]
) -> ReportedHeldOutReference:
    path, (text, kind, population) = _escape_non_utf8_path_bytes(mention.path), mention.found
    if kind == "repository":
        return ReportedHeldOutReference(path, mention.line, kind, full_names.get(text, text), None, None)
    return ReportedHeldOutReference(path, mention.line, kind, None, text or None, population)


def _describe_where_repo_is_mentioned(row: RepositoryMentionSummary) -> str:
    place = f"{row.path}:{row.line}" if row.line else f"the path {row.path}"
    return f"mentioned in {place}"


def _map_short_to_full_repo_names(ledger: Connection) -> dict[str, str]:
    """Map each reserved name that this user may see, with or without its host, to the full name."""
    rows = tabulate_known_repositories(ledger.view(), ledger.make_repository_names_decrypter()).repositories
    names = [name for row in rows if row.reserved for name in row.names]
    return {strip_repository_host(name): name for name in names} | {name: name for name in names}


def _make_guard_allowlist_entries(
    tree: GitWorkTreeReader, mentions: list[GuardMatchWithFileAndLine]
) -> dict[GuardMatchWithFileAndLine, AllowedRepositoryMention]:
    sha256 = cache(lambda path: compute_sha256(tree.read_file_blocks_resolving_lfs(path)))
    with translate_os_errors(tree.folder):
        return {
            m: AllowedRepositoryMention(
                _escape_non_utf8_path_bytes(tree.path_prefix_from_git_root + m.path),
                sha256(m.path),
                _describe_guard_match_for_allowlist(m.found),
            )
            for m in mentions
            if m.path not in tree.unreadable
        }


def _describe_guard_match_for_allowlist(found: MatchedHeldOutIdentifier) -> str:
    # Anyone can test a guess against an exception's digest, so it never has a case's own id.
    return found.text if found.kind == "repository" else f"{found.kind} of {found.population}"


def _require_all_scanned_files_read(tree: GitWorkTreeReader, read: int) -> None:
    if tree.unreadable:
        causes = format_list(
            f"{_escape_non_utf8_path_bytes(path)} ({cause})" for path, cause in tree.unreadable.items()
        )
        raise Refused("unreadable_file", f"These cannot be read: {causes}.", "Fix that first.")
    if not read:
        raise Refused("nothing_read", f"Nothing was read in {tree.folder}.", "Check the folder.")


def _escape_non_utf8_path_bytes(path: str) -> str:
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")
