"""Reading an OpenSSF CVE Benchmark file as a known fix."""

from heldout.curation.advisories.advisory import Advisory, Broken
from heldout.custody.reservations.repository_names import canonical_name
from heldout.files import spelling
from heldout.files.commit_links import clone_url, commit_id, legible_commits
from heldout.files.spelling import Misspelt
from heldout.kinds.detection.cases.ossf import Cve


def ossf_advisory(cve: Cve, where: str) -> Advisory | Broken:
    explanations = (weakness.explanation for weakness in cve.prePatch.weaknesses)
    try:
        if fault := cve.unpublished():
            reason, cause = fault
            raise Misspelt(f"{cause}.", "Leave it out.", reason)
        if not cve.postPatch.commit:
            raise Misspelt("it has no postPatch commit.", "Add one.", "no_fix")
        return Advisory(
            id=spelling.case_id(cve.CVE),
            repository=spelling.repository(cve.repository),
            url=clone_url(cve.repository),
            commits=((commit_id(cve.postPatch.commit),),),
            before=commit_id(cve.prePatch.commit) if cve.prePatch.commit else None,
            cwes=spelling.all_cwes(cve.CWEs),
            ecosystem="javascript",
            summary="; ".join(dict.fromkeys(filter(None, explanations))),
            source=where,
        )
    except Misspelt as error:
        commits, repository = legible_commits(cve.postPatch.commit), canonical_name(cve.repository)
        return Broken(cve.CVE, error.reason, error.at(where).message, commits, repository)
