"""The roles: their Molecule scenarios, and what must agree between their files."""

import os
import subprocess

import pytest
import yaml

from tests.harness import BIN, CHECKOUT

ROLES = sorted(path.name for path in (CHECKOUT / "roles").iterdir())


def load(path):
    return yaml.safe_load((CHECKOUT / path).read_text())


@pytest.mark.containers
@pytest.mark.parametrize("role", ROLES)
def test_the_molecule_scenario(role):
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "NO_COLOR": "1"}
    folder = CHECKOUT / "roles" / role
    done = subprocess.run(["molecule", "test"], cwd=folder, env=environment, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]


@pytest.mark.parametrize("role", ROLES)
def test_defaults_agree_with_the_argument_specs(role):
    options = load(f"roles/{role}/meta/argument_specs.yml")["argument_specs"]["main"]["options"]
    assert load(f"roles/{role}/defaults/main.yml") == {name: option["default"] for name, option in options.items()}


def test_the_lab_rehearses_the_roles_that_the_playbook_runs():
    real, rehearsed = (
        load(path)[0]["roles"] for path in ("playbooks/site.yml", "provisioning/lab/playbooks/rehearse.yml")
    )
    assert [each["role"] for each in real] == [each["role"] for each in rehearsed]
