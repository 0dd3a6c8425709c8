"""Reading listed cases in any format, with the options' values filled in."""

from collections.abc import Callable, Mapping
from pathlib import Path

from heldout.custody.populations.kinds import Detection
from heldout.errors import BadInput
from heldout.files import spelling
from heldout.kinds.detection.cases.case_table import read_case_table
from heldout.kinds.detection.cases.family_table import DEFAULT_TABLE, read_families
from heldout.kinds.detection.cases.listing import Listing
from heldout.kinds.detection.cases.ossf import read_ossf
from heldout.kinds.detection.cases.owasp import read_owasp
from heldout.kinds.detection.cases.realvuln import read_realvuln
from heldout.kinds.sources import CaseFormat, Cases, Omission

_READERS: dict[CaseFormat, Callable[[Path], Listing]] = {
    "csv": read_case_table,
    "owasp": read_owasp,
    "ossf": read_ossf,
    "realvuln": read_realvuln,
}
_UNSAID_ECOSYSTEM = {"csv": "unspecified", "ossf": "javascript"}


def read_listing(source: Cases) -> Listing:
    """The listing, with a family table, and an ecosystem for every case that needs one."""
    for option, given in (
        ("--literal-class", source.literal_classes),
        ("--drop-column", source.drop_columns),
        ("--keep-column", source.keep_columns),
    ):
        if given:
            raise BadInput("usage", f"{option} is for records.", "Leave it out.")
    options: list[tuple[str, str | None, Callable[[str], object]]] = [
        ("repository", source.repository, spelling.repository),
        ("commit", source.commit, spelling.commit),
        ("ecosystem", source.ecosystem, spelling.ecosystem),
        ("family", source.family, spelling.family),
        ("cwes", source.cwe, spelling.cwes),
        ("slice", source.slice, spelling.slice_name),
    ]
    filling = {field: spell(text) for field, text, spell in options if text}
    listing = _READERS[source.format](Path(source.path))
    if not listing.cases:
        left_out = [f" {row.where} is left out: {row.detail}." for _, row in listing.skipped[:1]]
        message = f"{source.path}: it lists no case.{''.join(left_out)}"
        raise BadInput("no_cases", message, "Check it, and --format.")
    if "ecosystem" not in filling and not any(case.ecosystem for case in listing.cases):
        if source.format not in _UNSAID_ECOSYSTEM:
            raise BadInput(
                "no_ecosystem",
                f"{source.path}: this format does not say its cases' ecosystem.",
                "Give it with --ecosystem, such as python or java.",
            )
        filling["ecosystem"] = _UNSAID_ECOSYSTEM[source.format]
    for field, value in filling.items():
        for case in listing.cases:
            if not getattr(case, field):
                setattr(case, field, value)
    kind = listing.families
    if source.families or not kind:
        kind = read_families(Path(source.families or DEFAULT_TABLE))
    # These publish their own figures, which go by the CWE that a tool states.
    is_benchmark = source.format in ("owasp", "realvuln")
    return listing._replace(families=Detection(kind.families, stated_cwes=is_benchmark))


def without(listing: Listing, repositories: Mapping[str, tuple[str, str]]) -> Listing:
    """Less the cases of some repositories, each given with a reason code and a phrase."""
    kept, skipped, unnamed = [], list(listing.skipped), set(listing.unnamed)
    for case in listing.cases:
        if why := repositories.get(case.repository or ""):
            skipped.append(
                (case.name, Omission(case.where, why[0], f"{case.repository} was {why[1]}"))
            )
            # Labels are released one day, and must not name cases that another population holds.
            if why[0] == "already_reserved" or case.repository in listing.opaque:
                unnamed.add(case.name)
        else:
            kept.append(case)
    return listing._replace(cases=kept, skipped=tuple(skipped), unnamed=frozenset(unnamed))
