"""What the tests of rollouts share."""

from provisioning.lab.packages import Package
from provisioning.lab.scheduler import COMMANDS

PROFILE = "profiles/xe9680.yml"
USUAL_FLASHES = ["bios 2.10.1", "connectx 28.43.10.14", "idrac 7.20.80.50"]
LOGGING_COMMANDS = COMMANDS | {
    "drain": "sh -c 'echo +{node} >>drains; touch lab/drained/{node}'",
    "resume": "sh -c 'rm -f lab/drained/{node}; echo -{node} >>drains'",
}


def in_service(start_lab, **spec):
    lab = start_lab(**{"installed": True, "outdated": True, "speed": 2400} | spec)
    assert set(lab.run("adopt", "--state", "pending", "--yes").states.values()) == {"ready"}
    return lab


def set_baseline(lab, *packages):
    """Each is a Package, or an entry for the profile."""
    lab.edit(PROFILE, firmware=[each.write(lab.folder) if isinstance(each, Package) else each for each in packages])


def roll_out(lab, *flags, nodes=()):
    planned = lab.run("firmware", "plan", *nodes, *(each for each in flags if each not in ("--go-on", "--in-service")))
    assert planned.status != 2, planned.out
    return lab.run("firmware", "apply", "--yes", *(each for each in flags if each != "--allow-downgrade"))


def stages(result):
    return {name: node["stage"] for name, node in result.nodes.items()}


def flashes(lab):
    return {name: server.history.flashes for name, server in lab.floor.servers.items() if server.history.flashes}


def drained_over_time(folder):
    drained, moments = set(), []
    for line in (folder / "drains").read_text().split():
        drained = drained | {line[1:]} if line[0] == "+" else drained - {line[1:]}
        moments.append(drained)
    return moments


def assert_all_is_well(lab, drained=()):
    report = lab.report()
    assert (report["violations"], report["drained"]) == ([], list(drained))
