"""A diagnosis on the terminal, for `doctor` and for a check that failed."""

from envfit.cli import output
from envfit.doctor.wording import overview, verdict
from envfit.matrices import Matrix, load_matrix
from envfit.model.diagnosis import Diagnosis


def show(found: Diagnosis, matrix: Matrix | None = None) -> None:
    """What was read, then each finding with its evidence and fixes, then what to ask."""
    if read := overview(found.facts, matrix or load_matrix()):
        output.paragraph(read, "Read: ", dim=True)
        output.line()
    if not found.findings:
        output.paragraph(verdict(found), bold=True)
    for number, finding in enumerate(found.findings):
        if number:
            output.line()
        heading = f"{finding.title} ({finding.cause}, {finding.confidence})."
        output.paragraph(heading, "Also: " if number else "", bold=True)
        output.paragraph(finding.summary, "  ")
        for evidence in finding.evidence:
            output.paragraph(evidence.text, f"    {evidence.place}: ", dim=True)
        if finding.fixes:
            output.line("  Fixes, the smallest first:" if finding.fixes[1:] else "  Fix:")
        for fix in finding.fixes:
            output.paragraph(fix.summary, "  - ")
            if fix.command:
                output.line(f"    {fix.command}", fg="cyan")
    asked = " ".join(fix.summary for finding in found.findings for fix in finding.fixes)
    for question in found.questions:
        output.line()
        if question not in asked:
            output.paragraph(question, "To be sure: " if found.findings else "")
