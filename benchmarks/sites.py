"""How many published weak lines lie in derived sites: `python benchmarks/sites.py CVES CLONES`.

CVES is the folder of the OpenSSF CVE Benchmark's files, and CLONES holds clones at owner/name.
A record with no clone there is passed over. `--every 12 --first 6` takes files 6, 18, 30 and so
on, counted from 0 in the order of their names.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

from heldout.clones.clone import Clone
from heldout.clones.clone_folder import find_git_clone_path
from heldout.curation.derivation.fixes import SecurityFixChanges, find_functions_changed_by_fix
from heldout.curation.derivation.ordinary_changes import sample_non_security_commits
from heldout.errors import BadInput
from heldout.files.spelling import parse_repository_name

ORDINARY = 20


def miss(fix: SecurityFixChanges, path: str, line: int) -> str | None:
    sites = [site for site in fix.vulnerable if site.path == path]
    if any(site.line <= line <= site.end_line for site in sites):
        return None
    if not sites:
        return dict(fix.left_out).get(path, "no site in that file")
    return "outside " + ", ".join(f"{s.function} {s.line}-{s.end_line}" for s in sites[:4])


def ordinary(clone: Clone, fix: SecurityFixChanges) -> str:
    try:
        drawn = sample_non_security_commits(clone, b"sample key", ORDINARY, [fix], (), "javascript")
        return f"{len(drawn)} ordinary"
    except BadInput as error:
        return f"no draw: {error.reason}"


def measure(record: dict, folder: Path) -> tuple[int, int, list[int]]:
    """Weak lines inside a site, all weak lines, and the length of each site."""
    places = [weakness["location"] for weakness in record["prePatch"]["weaknesses"]]
    weak = sorted({(place["file"], place["line"]) for place in places})
    started = time.perf_counter()
    try:
        with Clone(folder) as clone:
            fix = find_functions_changed_by_fix(clone, [record["postPatch"]["commit"]], record["prePatch"]["commit"])
            changes = ordinary(clone, fix)
    except BadInput as error:
        print(f"{record['CVE']:17} 0/{len(weak)}  {error.reason}: {error.message}")
        return 0, len(weak), []
    misses = {place: cause for place in weak if (cause := miss(fix, *place))}
    lengths = [site.end_line - site.line + 1 for site in fix.vulnerable]
    print(
        f"{record['CVE']:17} {len(weak) - len(misses)}/{len(weak)}  {len(lengths):3} sites "
        f"{sum(lengths):5} lines {time.perf_counter() - started:5.2f} s  {changes}"
    )
    for (path, line), cause in misses.items():
        print(f"    {path}:{line}: {cause}")
    return len(weak) - len(misses), len(weak), lengths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cves", type=Path)
    parser.add_argument("clones", type=Path)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--first", type=int, default=0)
    given = parser.parse_args()
    results = []
    for file in sorted(given.cves.rglob("CVE-*.json"))[given.first :: given.every]:
        record = json.loads(file.read_bytes())
        if folder := find_git_clone_path(given.clones, parse_repository_name(record["repository"])):
            results.append(measure(record, folder))
    if not results:
        parser.error("no record has a clone in that folder")
    inside, weak, lengths = zip(*results, strict=True)
    median = statistics.median([length for some in lengths for length in some] or [0])
    print(f"\n{sum(inside)} of {sum(weak)} weak lines of {len(results)} fixes lie in a site.")
    print(f"The median site has {median:g} lines.")


if __name__ == "__main__":
    main()
