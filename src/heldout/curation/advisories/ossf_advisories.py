"""Reading an OpenSSF CVE Benchmark file as a known fix."""

from heldout.curation.advisories.advisory import SecurityAdvisory, UnusableAdvisory
from heldout.custody.reservations.repository_names import canonicalize_repository_name
from heldout.files import spelling
from heldout.files.commit_links import derive_clone_url, find_commit_hashes_in_text, parse_commit_id
from heldout.files.spelling import BadValue
from heldout.kinds.detection.cases.ossf import OssfCveEntry


def parse_ossf_advisory(cve: OssfCveEntry, where: str) -> SecurityAdvisory | UnusableAdvisory:
    explanations = (weakness.explanation for weakness in cve.prePatch.weaknesses)
    try:
        if fault := cve.find_unpublished_cve_reason():
            reason, cause = fault
            raise BadValue(f"{cause}.", "Leave it out.", reason)
        if not cve.postPatch.commit:
            raise BadValue("it has no postPatch commit.", "Add one.", "no_fix")
        return SecurityAdvisory(
            id=spelling.parse_case_id(cve.CVE),
            repository=spelling.parse_repository_name(cve.repository),
            url=derive_clone_url(cve.repository),
            commits=((parse_commit_id(cve.postPatch.commit),),),
            before=parse_commit_id(cve.prePatch.commit) if cve.prePatch.commit else None,
            cwes=spelling.parse_cwe_lists(cve.CWEs),
            ecosystem="javascript",
            summary="; ".join(dict.fromkeys(filter(None, explanations))),
            source=where,
        )
    except BadValue as error:
        commits, repository = (
            find_commit_hashes_in_text(cve.postPatch.commit),
            canonicalize_repository_name(cve.repository),
        )
        return UnusableAdvisory(
            cve.CVE, error.reason, error.prefix_error_with_location(where).message, commits, repository
        )
