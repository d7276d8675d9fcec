"""What the fabric's commands share: its lock, its issues in the journal, and waiting on the engine."""

from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import AbstractContextManager

from provisioning.journal.journal import Journal, SiteLease
from provisioning.model.cables import FabricIssue, LinkProblem
from provisioning.model.errors import RackctlError
from provisioning.model.fabric import Link
from provisioning.model.findings import Finding, Severity
from provisioning.workflows.context import Context
from provisioning.workflows.engine.outcomes import Wait
from provisioning.workflows.node.locks import leasing_site

_LONGEST_WAIT = 900


class FabricTask:
    """Runs a generator on the engine. Each `Wait` that it yields ends a tick, and is where Ctrl-C stops it."""

    def __init__(self, steps: Generator[Wait, None, None]) -> None:
        self._steps = steps

    def tick(self) -> Wait | None:
        return next(self._steps, None)

    def close(self) -> None:
        self._steps.close()


def leasing_fabric(context: Context, *, waits: bool = False) -> AbstractContextManager[Journal]:
    if not context.site.has_settings_file:
        raise RackctlError(f"This needs a site, and there is no site.yml in {context.site.folder}. Run `rackctl init`.")
    if_taken = "The fabric is LOCKED. Wait for it to end."
    return leasing_site(context, SiteLease.FABRIC, _LONGEST_WAIT * waits, if_taken)


def read_issues(context: Context) -> list[FabricIssue]:
    """Those that are open."""
    issues = context.journal.fabric_issues.all() if context.site.state_folder.exists() else ()
    return [each for each in issues if each.findings]


def disabled_links(context: Context) -> set[Link]:
    return {link for issue in read_issues(context) if issue.stage.is_out for link in issue.links}


def update_issues(journal: Journal, changed: Callable[[Mapping[str, FabricIssue]], Iterable[FabricIssue]]) -> None:
    with journal.transaction():
        for issue in changed({each.key: each for each in journal.fabric_issues.all()}):
            journal.fabric_issues.set(issue.key, issue)


def findings_of(problems: Iterable[LinkProblem]) -> list[Finding]:
    return sorted((each.finding for each in problems), key=lambda each: list(Severity).index(each.severity))
