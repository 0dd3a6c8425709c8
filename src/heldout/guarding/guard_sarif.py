"""The guard's references as SARIF 2.1.0, for code scanning."""

from collections.abc import Iterable
from urllib.parse import quote

from heldout.projections.results import to_json

_MESSAGES = {
    "repository": "This names a repository that is reserved for a held-out evaluation.",
    "advisory": "This names the advisory of a case that is reserved for a held-out evaluation.",
    "commit": "This names a commit that is reserved for a held-out evaluation.",
    "file": "This is a copy of a file that is reserved for a held-out evaluation.",
}


def guard_sarif(
    places: Iterable[tuple[str, str, int | None]], *, is_complete: bool, in_messages: bool
) -> bytes:
    """Each place is a kind of reference, a path and a line.

    The messages quote nothing that was found, since SARIF goes to more readers than the ledger.
    """
    results = [
        {
            "ruleId": f"reserved-{kind}",
            "level": "error",
            "message": {"text": _MESSAGES[kind]},
            "locations": [_in_message(path) if in_messages else _in_file(path, line)],
        }
        for kind, path, line in places
    ]
    rules = [
        {"id": f"reserved-{kind}", "shortDescription": {"text": text}}
        for kind, text in _MESSAGES.items()
    ]
    run = {
        "tool": {"driver": {"name": "heldout guard", "rules": rules}},
        "invocations": [{"executionSuccessful": is_complete}],
        "results": results,
    }
    return to_json({"version": "2.1.0", "runs": [run]})


def _in_file(path: str, line: int | None) -> object:
    place = {"artifactLocation": {"uri": quote(path)}, "region": {"startLine": line or 1}}
    return {"physicalLocation": place}


def _in_message(name: str) -> object:
    return {"logicalLocations": [{"name": name, "kind": "commit message"}]}
