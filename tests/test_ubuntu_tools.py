"""Our cloud-init data in the real cloud-init, and the roles' modules under the Pythons of both releases."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from provisioning.model.node import Node
from provisioning.site.cloud_init import CloudInitTemplate
from provisioning.site.folder import load_site
from tests.harness import BIN, CHECKOUT
from tests.paper_site import HOSTILE
from tests.ubuntu_tools import PYTHONS, cloud_init_library, python

# The other two run on the controller.
MODULES = sorted(each for each in CHECKOUT.glob("roles/*/library/*.py") if each.parts[-3] not in ("bios", "firmware"))


def check_schema(site, node):
    (file := site / "user-data").write_text(CloudInitTemplate(load_site(site)).render(node))
    command = [sys.executable, "-m", "cloudinit.config.schema", "--config-file", file]
    done = subprocess.run(command, env={"PYTHONPATH": str(cloud_init_library())}, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.fixture
def site(tmp_path):
    return shutil.copytree(CHECKOUT / "inventory", tmp_path / "site")


@pytest.mark.parametrize("node", [Node("gpu001", "192.0.2.1"), Node("no", "192.0.2.2", rack=HOSTILE, unit=7)])
def test_cloud_init_accepts_our_data_and_calls_nothing_deprecated(site, node):
    assert check_schema(site, node) == (0, f"Valid schema {site}/user-data\n")


def test_cloud_init_refuses_a_misspelt_key(site):
    template = site / "cloud-init.yml.j2"
    template.write_text(template.read_text().replace("ssh_pwauth", "ssh_pwaut"))
    status, said = check_schema(site, Node("gpu001", "192.0.2.1"))
    assert (status, "'ssh_pwaut' was unexpected" in said) == (1, True), said


@pytest.mark.parametrize("version", PYTHONS.values())
def test_every_module_starts_under_ubuntus_python(tmp_path, version):
    """Each gets as far as refusing its arguments. test_roles_together.py has them do their work."""
    refusal = "said.msg is not match('Unsupported parameters|missing required arguments')"
    tasks = [{each.stem: {"unknown": 1}, "register": "said", "failed_when": refusal} for each in MODULES]
    tasks.append({"config_files": {"files": {str(tmp_path / "written"): "é"}}})
    variables = {"ansible_python_interpreter": python(version)}
    play = {"hosts": "localhost", "gather_facts": False, "vars": variables, "tasks": tasks}
    (tmp_path / "play.yml").write_text(json.dumps([play]))
    environment = os.environ | {
        f"ANSIBLE_{kind.upper()}": ":".join(map(str, CHECKOUT.glob(f"roles/*/{kind}")))
        for kind in ("library", "module_utils")
    }

    done = subprocess.run(
        [BIN / "ansible-playbook", "-i,", "play.yml"],
        cwd=tmp_path,
        env=environment | {"ANSIBLE_PIPELINING": "true"},
        input="",
        capture_output=True,
        text=True,
    )

    assert f" ok={len(tasks)} " in done.stdout, done.stdout + done.stderr
    assert (tmp_path / "written").read_text() == "é"
