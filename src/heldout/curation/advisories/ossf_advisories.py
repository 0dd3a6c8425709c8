"""Reading an OpenSSF CVE Benchmark file as a known fix."""

from heldout.curation.advisories.advisory import Advisory, BadAdvisory
from heldout.custody.reservations.repository_names import canonicalize_repository
from heldout.files import spelling
from heldout.files.commit_links import derive_clone_url, find_commit_ids, parse_commit_id
from heldout.files.spelling import BadValue
from heldout.kinds.detection.cases.ossf import OssfCve


def parse_ossf_advisory(cve: OssfCve, where: str) -> Advisory | BadAdvisory:
    explanations = (weakness.explanation for weakness in cve.prePatch.weaknesses)
    try:
        if fault := cve.explain_unpublished():
            reason, cause = fault
            raise BadValue(f"{cause}.", "Leave it out.", reason)
        if not cve.postPatch.commit:
            raise BadValue("it has no postPatch commit.", "Add one.", "no_fix")
        return Advisory(
            id=spelling.parse_case_id(cve.CVE),
            repository=spelling.parse_repository(cve.repository),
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
            find_commit_ids(cve.postPatch.commit),
            canonicalize_repository(cve.repository),
        )
        return BadAdvisory(
            cve.CVE, error.reason, error.with_location(where).message, commits, repository
        )
