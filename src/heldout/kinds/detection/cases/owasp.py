"""Reading cases from the OWASP Benchmark's expected-results CSV."""

from pathlib import Path

from heldout.custody.populations.kinds import CweFamily, DetectionKind
from heldout.files import spelling
from heldout.files.file_io import read_text
from heldout.files.spelling import BadValue, prefix_errors
from heldout.files.tables import TableReader
from heldout.kinds.detection.case_labels import CodePlace
from heldout.kinds.detection.cases.listing import CaseListing, ListedCase, parse_label


def read_owasp(path: Path) -> CaseListing:
    table = TableReader(
        read_text(path), path, ("test name", "category", "real vulnerability", "cwe")
    )
    cases, cwe_of = [], dict[str, tuple[int, ...]]()
    for row, (name, category, real, cwe) in table:
        if name.startswith("#"):
            continue
        where = f"{path}, row {row}"
        with prefix_errors(where):
            name = spelling.parse_case_id(name)
            family = spelling.parse_family(category)
            cwes = spelling.parse_cwes(cwe)
            if len(cwes) != 1 or cwe_of.setdefault(family, cwes) != cwes:
                raise BadValue(
                    f"the category {family} does not have exactly one CWE.",
                    "Give all its rows the same one.",
                )
            label = parse_label(real)
        places = (CodePlace(name, any_folder=True),)
        cases.append(ListedCase(where, name, label, places, family=family, cwes=cwes))
    families = tuple(CweFamily(name, cwes) for name, cwes in sorted(cwe_of.items()))
    return CaseListing(cases, "public", DetectionKind(families))
