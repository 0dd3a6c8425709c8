"""Reading cases from the OWASP Benchmark's expected-results CSV."""

from pathlib import Path

from heldout.custody.populations.kinds import CweFamily, DetectionPopulationKind
from heldout.files import spelling
from heldout.files.file_io import read_file_text
from heldout.files.spelling import BadValue, prefix_errors_with_location
from heldout.files.tables import CsvTableReader
from heldout.kinds.detection.case_labels import FileLineRange
from heldout.kinds.detection.cases.listing import ParsedCaseListing, ParsedCaseRow, parse_case_label


def read_owasp_benchmark_cases(path: Path) -> ParsedCaseListing:
    table = CsvTableReader(read_file_text(path), path, ("test name", "category", "real vulnerability", "cwe"))
    cases, cwe_of = [], dict[str, tuple[int, ...]]()
    for row, (name, category, real, cwe) in table:
        if name.startswith("#"):
            continue
        where = f"{path}, row {row}"
        with prefix_errors_with_location(where):
            name = spelling.parse_case_id(name)
            family = spelling.parse_vulnerability_family(category)
            cwes = spelling.parse_cwes(cwe)
            if len(cwes) != 1 or cwe_of.setdefault(family, cwes) != cwes:
                raise BadValue(
                    f"the category {family} does not have exactly one CWE.", "Give all its rows the same one."
                )
            label = parse_case_label(real)
        places = (FileLineRange(name, any_folder=True),)
        cases.append(ParsedCaseRow(where, name, label, places, family=family, cwes=cwes))
    families = tuple(CweFamily(name, cwes) for name, cwes in sorted(cwe_of.items()))
    return ParsedCaseListing(cases, "public", DetectionPopulationKind(families))
