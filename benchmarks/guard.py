"""The guard beside ripgrep, on the same tree and names: `python benchmarks/guard.py [FOLDER]`.

The tree is the first 100 MB of text files under FOLDER, by default this Python's installation.
"""

import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import heldout
from heldout.guarding.reserved_names import ReservedRepositoryNameFinder
from heldout.guarding.scanning import scan_work_tree_for_leaks
from heldout.guarding.watchlist_file import read_reserved_repo_watchlist
from heldout.guarding.work_tree import GitWorkTreeReader

SIZE = 100_000_000
SUFFIXES = {".py", ".js", ".ts", ".json", ".md", ".rst", ".txt", ".html", ".c", ".h"}
ENDINGS = ("core", "utils", "cli", "server", "parser", "client", "js", "lib", "api", "docs")
PLANTED = 20


def copy_tree(source: Path) -> list[Path]:
    files, size = [], 0
    for path in sorted(source.rglob("*")):
        if size < SIZE and path.suffix in SUFFIXES and path.is_file():
            files.append(Path("tree", f"d{len(files) // 50}", f"f{len(files)}{path.suffix}"))
            files[-1].parent.mkdir(parents=True, exist_ok=True)
            size += files[-1].write_bytes(path.read_bytes())
    subprocess.run(["git", "init", "-q", "tree"], check=True)
    print(f"{len(files):,} files, {size / 1e6:.0f} MB\n")
    return files


def names() -> Iterator[str]:
    """One in five ends in a common word, as real names do."""
    draw = random.Random(1)

    def word() -> str:
        return "".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=draw.randint(5, 10)))

    while True:
        yield f"{word()}/{draw.choice(ENDINGS) if draw.random() < 0.2 else word()}"


def reserve(chosen: list[str]) -> str:
    location = f"ledger{len(chosen)}"
    rows = "".join(f"{number},safe,{name}\n" for number, name in enumerate(chosen))
    Path("cases.csv").write_text("id,label,repository\n" + rows)
    Path("names.txt").write_text("\n".join(chosen) + "\n")
    with heldout.Ledger(location, "c") as custodian, heldout.Ledger(location, "r") as reviewer:
        heldout.init(custodian, "c", reviewers={"r": "r.pub"})
        frozen = heldout.freeze(custodian, "pop", heldout.Cases("cases.csv"))
        heldout.approve(reviewer, frozen.proposal, conflicts="none")
        heldout.export_census(custodian, "census.json")
    return location


def medians(contenders: dict[str, Callable[[], int]]) -> dict[str, float]:
    """Interleaved. Each must find exactly what was planted."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(5):
        for name, run in contenders.items():
            if sum(times[name]) < 20:
                started = time.perf_counter()
                found = run()
                times[name].append(time.perf_counter() - started)
                if found != PLANTED:
                    sys.exit(f"{name} found {found} references, not {PLANTED}.")
    return {name: statistics.median(own) for name, own in times.items()}


def lines_of(*command: str) -> Callable[[], int]:
    def run() -> int:
        out = subprocess.run(command, capture_output=True, text=True).stdout
        return sum(".py:" in line for line in out.splitlines())

    return run


def compare(chosen: list[str]) -> dict[str, float]:
    location, guard = reserve(chosen), (sys.executable, "-m", "heldout", "guard", "tree")
    watchlist = read_reserved_repo_watchlist(Path("census.json"))
    return medians(
        {
            "`rg -F -i -f`": lines_of("rg", "-n", "-F", "-i", "-f", "names.txt", "tree"),
            "The scan": lambda: len(
                scan_work_tree_for_leaks(
                    GitWorkTreeReader(Path("tree")),
                    ReservedRepositoryNameFinder(watchlist).find_reserved_repo_names_in_text,
                ).mentions
            ),
            "`guard --census`": lines_of(*guard, "--census", "census.json"),
            "`guard`": lines_of(*guard, "--ledger", location),
        }
    )


def main() -> None:
    if not shutil.which("rg"):
        sys.exit("This needs ripgrep.")
    source = Path(sys.argv[1] if sys.argv[1:] else sys.base_prefix).resolve()
    everything = [name for name, _ in zip(names(), range(10_000), strict=False)]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["XDG_STATE_HOME"] = folder
        files = [file for file in copy_tree(source) if file.suffix == ".py"]
        for file, name in zip(random.Random(2).sample(files, PLANTED), everything, strict=False):
            with file.open("a") as out:
                out.write(f"\n# https://github.com/{name.title()}\n")
        heldout.keygen("c")
        heldout.keygen("r")
        results = {count: compare(everything[:count]) for count in (100, 1000, 10_000)}
        os.chdir("..")
    print("| Names |", " | ".join(results[100]), "|\n" + "|---" * 5 + "|")
    for count, row in results.items():
        print(f"| {count:,} |", " | ".join(f"{seconds:.2f} s" for seconds in row.values()), "|")


if __name__ == "__main__":
    main()
