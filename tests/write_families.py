"""Writes the default family table: `python tests/write_families.py cwec_v4.14.xml`.

The argument is MITRE's catalogue as XML, from https://cwe.mitre.org/data/downloads.html.

A weakness joins the family of its nearest root along the ChildOf edges of the Research Concepts
view. Of two roots that are equally near, the earlier family wins.

Any finding of a family answers any case of it, so a family must hold one kind of flaw. CWE also
groups weaknesses that share only a consequence or a theme. Where that would let an unrelated
finding answer a case, `BROAD` and `UNRELATED` cut the hierarchy. A weakness that then reaches no
root is left out of the table, which makes it a family of its own.
"""

import sys
import textwrap
from pathlib import Path
from xml.etree import ElementTree

from heldout.kinds.detection.cases.family_table import DEFAULT_CWE_FAMILIES_PATH

RESEARCH_CONCEPTS = "1000"

# 264, 310, 399 and 730 are categories. They have no children, but labels and tools still use them.
ROOTS = {
    "prototype-pollution": [915, 1321],
    "sqli": [89, 564, 943],
    "cmdi": [77, 78, 88],
    "deserialization": [502],
    "codeinj": [94, 95, 96, 624, 917, 1336],
    "ldapi": [90],
    "xpathi": [643, 652],
    "xxe": [611, 776, 827],
    "ssrf": [918],
    "pathtraver": [22, 23, 35, 36, 73, 99, 641],
    "redirect": [601],
    "xss": [79, 80, 83, 87, 692],
    "csrf": [352],
    "header-injection": [93, 113, 644],
    "log-injection": [117],
    "upload": [434],
    "hardcoded-secret": [259, 321, 798, 1392],
    "weakrand": [330, 335, 338],
    "hash": [328, 759, 760, 916],
    "crypto": [310, 323, 326, 327, 329, 757, 780, 1204],
    "certificate": [295, 297, 322],
    "securecookie": [614, 1004, 1275],
    "trustbound": [501],
    "authentication": [287, 290, 306, 307, 807],
    "access-control": [264, 269, 284, 285, 639, 862, 863],
    "memory": [119, 120, 121, 122, 125, 126, 129, 131, 415, 416, 680, 763, 787],
    "dos": [399, 400, 404, 730, 770, 772, 834, 1333],
    "exposure": [200, 209, 256, 311, 312, 315, 319, 359, 523, 532],
    "sanitization": [20, 116],
}

# These roots pass their family to no child, because most of their children are other flaws.
# The children that do belong are roots themselves.
BROAD = {
    99,  # Resource injection: duplicate identifiers and variable extraction involve no path.
    269,  # Privilege management: a process that runs as root is not a missing permission check.
    284,  # Access control: it spans origin checks, exposed methods and dozens of hardware flaws.
    404,  # Resource release: data that is not wiped denies no service.
}

# These weaknesses take no family from their parents, and so pass none to their children.
UNRELATED = {
    114,  # Loading an untrusted library is not path traversal.
    203,  # A side channel, such as a comparison's timing, is not data that is sent or stored.
    344,  # A constant value, such as a fixed address, is not a weak random number.
    522,  # Tools give "unprotected credentials" to anything from cookie names to fixed keys.
    552,  # A file that is left in a public folder is not a missing permission check.
    732,  # Nor is a file's mode.
    942,  # Nor is a permissive cross-origin policy.
    # Wasteful code is a matter of quality, and does not show that an attacker can deny service.
    *(920, 1050, 1072, 1073, 1084, 1089, 1094, 1176, 1235, 1246),
}

HEADER = """\
# The default family table. A population freezes its own copy, so a change here moves no old score.
#
# Where a case has CWEs of several families, the first family here wins. Labels tend to list
# consequences beside the cause (prototype pollution comes with command injection and XSS), so
# specific causes come first, and the broad classes that they imply come last.
#
# tests/write_families.py writes this file from the hierarchy of CWE {version} ({date}).
# To change a family, change its roots there. CWE is a trademark of The MITRE Corporation, which
# holds its copyright: https://cwe.mitre.org/about/termsofuse.html

[families]
"""


def read_parents(catalogue: ElementTree.Element) -> dict[int, set[int]]:
    return {
        int(weakness.attrib["ID"]): {
            int(edge.attrib["CWE_ID"])
            for edge in weakness.iterfind("{*}Related_Weaknesses/{*}Related_Weakness")
            if edge.get("Nature") == "ChildOf" and edge.get("View_ID") == RESEARCH_CONCEPTS
        }
        for weakness in catalogue.iterfind("{*}Weaknesses/{*}Weakness")
    }


def find_family(cwe: int, parents: dict[int, set[int]]) -> str | None:
    """Climb from a weakness, one generation at a time, until a generation holds a root."""
    generation = {cwe}
    while generation:
        for family, roots in ROOTS.items():
            if generation.intersection(roots):
                return family
        generation = {parent for child in generation - UNRELATED for parent in parents.get(child, ())} - BROAD
    return None


def format_family(name: str, cwes: list[int]) -> str:
    if len(line := f"{name} = {cwes}") <= 100:
        return line + "\n"
    numbers = textwrap.fill(" ".join(f"{cwe}," for cwe in cwes), 96)
    return f"{name} = [\n{textwrap.indent(numbers, '    ')}\n]\n"


def write_families(source: Path, target: Path) -> None:
    try:
        catalogue = ElementTree.parse(source).getroot()
    except (OSError, ElementTree.ParseError) as error:
        sys.exit(f"{source}: it cannot be read as XML: {error}")
    if not (parents := read_parents(catalogue)):
        sys.exit(f"{source}: it lists no weakness, so it is not the CWE catalogue.")
    family_of = {cwe: find_family(cwe, parents) for cwe in set(parents).union(*ROOTS.values())}
    header = HEADER.format(version=catalogue.attrib["Version"], date=catalogue.attrib["Date"])
    families = (
        format_family(name, sorted(cwe for cwe, family in family_of.items() if family == name)) for name in ROOTS
    )
    target.write_text(header + "".join(families), encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Usage: python tests/write_families.py CATALOGUE.xml")
    write_families(Path(sys.argv[1]), DEFAULT_CWE_FAMILIES_PATH)
