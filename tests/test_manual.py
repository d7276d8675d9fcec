"""The manual: its guides run as they are written, its links lead somewhere, and its causes are the rules'."""

import os
import re
import shlex

import pytest
import yaml

from tests.causes_page import PAGE, causes_page
from tests.fabrics import need_ibsim
from tests.harness import BIN, CHECKOUT, rackctl

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]


# The training job needs a real Slurm, and test_job_watch.py runs it.
GUIDES = sorted({path.name for path in CHECKOUT.glob("docs/guides/*.md")} - {"training-job.md"})


def write_from_a_guide(folder, block):
    """Its first line names the file. Settings are added to those that are there."""
    file, text = folder / block.partition("\n")[0].removeprefix("# "), block
    if file.name == "site.yml":
        settings = yaml.safe_load(file.read_text())
        text = yaml.safe_dump(settings | {key: settings[key] | each for key, each in yaml.safe_load(block).items()})
    file.write_text(text)


def run_from_a_guide(folder, line):
    """Returns the folder that it ends in."""
    for program, *arguments in (shlex.split(each, comments=True) for each in line.split("&&")):
        if program == "cd":
            folder = (folder / arguments[0]).resolve()
            continue
        how = {"program": (BIN / program,), "env": {"PATH": f"{BIN}:{os.environ['PATH']}"}}
        result = rackctl(*arguments, cwd=folder, answer="y\n" * 4, **how)
        assert result.status == int("# exits 1" in line), (line, result.out, result.err)
    return folder


@pytest.mark.parametrize(
    "guide", [pytest.param(each, marks=[pytest.mark.containers] * (each == "own-role.md")) for each in GUIDES]
)
def test_a_guide_runs_against_the_lab(tmp_path, guide):
    if guide == "fabric.md":
        need_ibsim()
    blocks = re.findall(r"```(sh|yaml)\n(.*?)```", (CHECKOUT / "docs/guides" / guide).read_text(), re.DOTALL)
    folder = tmp_path
    try:
        for language, block in blocks:
            if language == "yaml" and block.startswith("# "):
                write_from_a_guide(folder, block)
            for line in block.splitlines() if language == "sh" else ():
                folder = run_from_a_guide(folder, line)
        report = rackctl("lab", "status", "--json", cwd=folder).json
    finally:
        rackctl("lab", "stop", cwd=tmp_path / "rehearsal" if (tmp_path / "rehearsal").exists() else folder)
    assert report["violations"] == []


def test_the_causes_are_those_of_the_rules():
    assert PAGE.read_text() == causes_page(), "run `make causes`"


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_every_link_leads_somewhere_and_every_page_is_in_the_readme():
    links = [
        (page, *each) for page in PAGES for each in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    targets = [(page, (page.parent / file).resolve() if file else page, anchor) for page, file, anchor in links]
    assert [each for each in targets if not each[1].exists() or (each[2] and each[2] not in anchors(each[1]))] == []
    assert set(PAGES[1:]) - {target for page, target, _ in targets if page == PAGES[0]} == set()
