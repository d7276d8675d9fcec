"""What the tests of a fleet in service share."""

import asyncio
import csv
import re
from contextlib import contextmanager

from tests.harness import finish, spawn, wait_until
from tests.rollouts import in_service


def adopted(start_lab, nodes=1, **spec):
    lab = in_service(start_lab, **{"nodes": nodes, "outdated": False} | spec)
    lab.edit(deadlines={"outage": 1, "drain": 0.5})
    return lab


def log_the_roles(lab):
    """In place of the roles, each node adds a line: its name, whether it may be disrupted, and whether it has a job."""
    line = "{{ inventory_hostname }} {{ rackctl_may_disrupt }} {{ ('lab/jobs/' ~ inventory_hostname) is exists }}"
    lab.play_locally(
        {
            "debug": {"msg": "{{ lookup('pipe', 'echo ' ~ line ~ ' >>roles.log') }}"},
            "vars": {"line": line, "unused": "{{ line_end }}"},
        }
    )
    lab.edit(ansible={"batch_wait": 0.01})
    (lab.folder / "roles.log").touch()


def role_runs(lab):
    lines = map(str.split, (lab.folder / "roles.log").read_text().splitlines())
    return [(name, may_disrupt == "True", has_job == "True") for name, may_disrupt, has_job in lines]


def drain_by_hand(lab, name):
    (lab.folder / "lab/drained" / name).touch()


def resume_by_hand(lab, name):
    (lab.folder / "lab/drained" / name).unlink(missing_ok=True)


def edit_sheet(lab, edit):
    """`edit` gets the rows by name."""
    with (lab.folder / "nodes.csv").open(newline="") as sheet:
        rows = list(csv.DictReader(sheet))
    edit({row["name"]: row for row in rows})
    with (lab.folder / "nodes.csv").open("w", newline="") as sheet:
        writer = csv.DictWriter(sheet, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def swap_names(rows, one="gpu001", other="gpu002"):
    rows[one]["name"], rows[other]["name"] = other, one


def states_by_view(lab):
    paths = lab.run("report").json
    report = lab.folder / "report"
    assert paths["page"] == str(report / "report.html")
    with (report / "acceptance.csv").open(newline="") as sheet:
        rows = list(csv.DictReader(sheet))
    assert all((row["verdict"] == "accepted") == (row["state"] == "ready" and not row["causes"]) for row in rows)
    metrics, page = (report / "rackctl.prom").read_text(), (report / "report.html").read_text()
    return {
        "acceptance": {row["name"]: row["state"] for row in rows},
        "metrics": dict(re.findall(r'node_state{node="(\w+)".*state="(\w+)"', metrics)),
        "page": dict(re.findall(r'<h2>(\w+) <span class="(\w+)"', page)),
    }


def assert_shown_everywhere(lab, name, state, cause):
    status, story = lab.run("status"), lab.run("why", name, "--offline")
    assert (status.status, status.states[name], cause in status.causes(name)) == (1, state, True), status.out
    assert (story.status, story.json["state"], story.json["findings"]) == (1, state, status.nodes[name]["findings"])
    assert all(each == status.states for each in states_by_view(lab).values())
    assert f'rackctl_failing_nodes{{cause="{cause}"}}' in (lab.folder / "report/rackctl.prom").read_text()


def ticket_text(lab, key):
    return (lab.folder / f".rackctl/tickets/{key}.md").read_text()


@contextmanager
def stopped_at_the_bmc(lab, name, *command, path=""):
    """The command waits at its first request to that BMC with `path` in it, until the block ends.

    Yields a list for its result.
    """
    listener, gate, waiting, result = lab.floor.bmcs[name].listener, asyncio.Event(), [], []
    usual = listener._handler

    async def held_up(request):
        if not waiting and path in request.path:
            waiting.append(request)
            await gate.wait()
        return await usual(request)

    listener._handler = held_up
    process = spawn(*command, "--site", lab.folder, "--json")
    try:
        wait_until(lambda: waiting or process.poll() is not None)
        listener._handler = usual
        yield result
    finally:
        lab.do(gate.set)
        result.append(finish(process))
