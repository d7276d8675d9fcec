"""Ubuntu 22.04 and 24.04 in one site, and a node's way from one to the other."""

import pytest

from provisioning.lab import xe9680
from provisioning.lab.software import Software
from tests.rollouts import PROFILE, assert_all_is_well, in_service

pytestmark = pytest.mark.skips_waits


def choose(lab, release):
    lab.edit(PROFILE, system={"release": release})


def reimage(lab, *flags, **how):
    return lab.run("reimage", "gpu001", "--yes", *flags, **how)


def with_a_noble_node(start_lab, nodes=1):
    lab = start_lab(nodes=nodes, installed=True, speed=2400)
    system = lab.server().system
    system.release, system.software, lab.record().series = "24.04", Software("noble"), "noble"
    return lab, lab.run("adopt", "--state", "pending", "--yes")


def test_reimage_takes_a_node_to_24_04_and_back_with_its_pool(start_lab):
    lab = in_service(start_lab, nodes=1, outdated=False)
    for times, release in enumerate(("24.04", "22.04"), 1):
        choose(lab, release)
        waiting = lab.run("health")
        assert (waiting.states, waiting.causes("gpu001", "warning")) == ({"gpu001": "ready"}, ["os.differs"])

        result = reimage(lab)

        assert (result.status, result.nodes["gpu001"]["findings"]) == (0, []), result.out
        assert (f"Will be given Ubuntu {release}: gpu001" in result.err, "not be read" in result.err) == (True, False)
        server = lab.server()
        assert (server.system.release, lab.record().kernel) == (release, f"ga-{release}")
        assert (server.history.pool_exports, server.history.wiped) == (times, {xe9680.OS_VOLUME})
        assert lab.run("software", "plan").json["plan"]["groups"] == []
    assert_all_is_well(lab)


def test_adopt_takes_both_and_each_gets_the_software_of_its_own(start_lab):
    lab, adopted = with_a_noble_node(start_lab, nodes=2)
    assert adopted.states == {"gpu001": "ready", "gpu002": "ready"}
    assert [adopted.causes(name, "warning") for name in adopted.nodes] == [["os.differs"], []]
    assert lab.run("configure", "--yes").status == 0

    planned = lab.run("software", "plan", "--security-updates").json["plan"]["groups"]

    changed = {group["nodes"]: sorted(each["component"] for each in group["changes"]) for group in planned}
    assert changed == {"gpu001": ["libssl3t64", "openssl"], "gpu002": ["libssl3", "openssl"]}


def test_a_pool_that_22_04_cannot_import_keeps_its_node_on_24_04(start_lab):
    lab, _ = with_a_noble_node(start_lab)
    lab.server().new_pool_features = ("head_errlog",)

    refused = reimage(lab)

    assert "gpu001: zpool.too_new: Ubuntu 22.04 cannot import a pool with head_errlog on tank" in refused.json["error"]
    assert (lab.server().system_is_up, lab.bmc().traffic.writes) == (True, [])
    assert reimage(lab, "--wipe-data", "--plan").status == 0
    choose(lab, "24.04")
    assert reimage(lab, "--plan").status == 0
    choose(lab, "22.04")
    lab.server().system_is_up = False
    lab.do(lab.floor.sshd.follow, lab.server())
    assert "The pool of gpu001 could not be read" in lab.run("reimage", "gpu001", answer="n\n").err
