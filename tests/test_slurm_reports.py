"""A change that the slurm role defers does not hide what needs attention."""

from importlib import import_module
from types import SimpleNamespace

import ansible.module_utils
import pytest

from tests.harness import CHECKOUT

MODULE = SimpleNamespace(params={"may_disrupt": False}, check_mode=False, warn=lambda _: None)


@pytest.fixture(autouse=True)
def _module_utils(monkeypatch):
    folders = [str(CHECKOUT / "roles" / role / "module_utils") for role in ("slurm", "rackctl")]
    monkeypatch.setattr(ansible.module_utils, "__path__", [*ansible.module_utils.__path__, *folders])


def test_a_node_that_waits_still_reports_a_stray_file(monkeypatch):
    slurm_node = import_module("roles.slurm.library.slurm_node")
    node = SimpleNamespace(changes=["change the key"], may_run_jobs=lambda: True, stray_settings=lambda: "a stray file")
    monkeypatch.setattr(slurm_node, "Node", lambda _: node)

    assert slurm_node._converge(MODULE) == {
        "changed": False,
        "deferred": True,
        "msg": "Needs attention: a stray file\nNeeds a drained node: change the key",
    }


def test_a_controller_that_waits_for_cgroups_still_reports_that_it_has_none(monkeypatch):
    slurm_controller = import_module("roles.slurm.library.slurm_controller")
    controller = SimpleNamespace(
        exists=True,
        present=SimpleNamespace(fences_gpus=False),
        wanted=SimpleNamespace(fences_gpus=True, nodes=["gpu1"]),
        start=lambda **_: [],
        obstacles=lambda: ["change TaskPlugin"],
    )
    monkeypatch.setattr(slurm_controller, "Controller", lambda _: controller)

    lines = slurm_controller._converge(MODULE)["msg"].splitlines()

    assert [each.partition(",")[0] for each in lines] == [
        "Needs attention: a job can use GPUs that it was not given",
        "Needs a drained node: change TaskPlugin",
    ]
