"""Writing the guard's findings as SARIF 2.1.0, for code scanning."""

from collections.abc import Iterable
from urllib.parse import quote

from heldout.projections.results import to_json

_SARIF_RULE_MESSAGES = {
    "repository": "This names a repository that is reserved for a held-out evaluation.",
    "advisory": "This names the advisory of a case that is reserved for a held-out evaluation.",
    "commit": "This names a commit that is reserved for a held-out evaluation.",
    "file": "This is a copy of a file that is reserved for a held-out evaluation.",
}


def format_guard_sarif(places: Iterable[tuple[str, str, int | None]], *, is_complete: bool, in_messages: bool) -> bytes:
    """Return a SARIF report with one result for each kind of reference, path and line.

    The messages quote nothing that was found, since SARIF goes to more readers than the ledger.
    """
    results = [
        {
            "ruleId": f"reserved-{kind}",
            "level": "error",
            "message": {"text": _SARIF_RULE_MESSAGES[kind]},
            "locations": [_make_sarif_location(path, line, in_messages)],
        }
        for kind, path, line in places
    ]
    rules = [
        {"id": f"reserved-{kind}", "shortDescription": {"text": text}} for kind, text in _SARIF_RULE_MESSAGES.items()
    ]
    run = {
        "tool": {"driver": {"name": "heldout guard", "rules": rules}},
        "invocations": [{"executionSuccessful": is_complete}],
        "results": results,
    }
    return to_json({"version": "2.1.0", "runs": [run]})


def _make_sarif_location(path: str, line: int | None, is_message: bool) -> object:
    if is_message:
        return {"logicalLocations": [{"name": path, "kind": "commit message"}]}
    place = {"artifactLocation": {"uri": quote(path)}, "region": {"startLine": line or 1}}
    return {"physicalLocation": place}
