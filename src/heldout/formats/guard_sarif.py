"""The guard's references as SARIF 2.1.0, for code scanning."""

from collections.abc import Iterable
from urllib.parse import quote

from heldout.projections.base import to_json


def guard_sarif(places: Iterable[tuple[str, int | None]], *, is_complete: bool) -> bytes:
    """Its messages name no repository, since it goes to more readers than the ledger does."""
    message = {"text": "This names a repository that is reserved for a held-out evaluation."}
    results = [
        {
            "ruleId": "reserved-repository",
            "level": "error",
            "message": message,
            "locations": [
                {
                    "physicalLocation": {
                        "artifactLocation": {"uri": quote(path)},
                        "region": {"startLine": line or 1},
                    }
                }
            ],
        }
        for path, line in places
    ]
    rule = {"id": "reserved-repository", "shortDescription": message}
    run = {
        "tool": {"driver": {"name": "heldout guard", "rules": [rule]}},
        "invocations": [{"executionSuccessful": is_complete}],
        "results": results,
    }
    return to_json({"version": "2.1.0", "runs": [run]})
