"""Reading cases from the OWASP Benchmark's expected-results CSV."""

from pathlib import Path

from heldout.custody.populations.kinds import Detection, Family
from heldout.files import spelling
from heldout.files.file_io import read_text
from heldout.files.spelling import Misspelt, located
from heldout.files.tables import Table
from heldout.kinds.detection.case_labels import Place
from heldout.kinds.detection.cases.listing import Listed, Listing, parse_label


def read_owasp(path: Path) -> Listing:
    table = Table(read_text(path), path, ("test name", "category", "real vulnerability", "cwe"))
    cases, cwe_of = [], dict[str, tuple[int, ...]]()
    for row, (name, category, real, cwe) in table:
        if name.startswith("#"):
            continue
        where = f"{path}, row {row}"
        with located(where):
            name = spelling.case_id(name)
            family = spelling.family(category)
            cwes = spelling.cwes(cwe)
            if len(cwes) != 1 or cwe_of.setdefault(family, cwes) != cwes:
                raise Misspelt(
                    f"the category {family} does not have exactly one CWE.",
                    "Give all its rows the same one.",
                )
            label = parse_label(real)
        places = (Place(name, any_folder=True),)
        cases.append(Listed(where, name, label, places, family=family, cwes=cwes))
    families = tuple(Family(name, cwes) for name, cwes in sorted(cwe_of.items()))
    return Listing(cases, "public", Detection(families))
