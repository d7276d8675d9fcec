"""Does what `rackctl bios apply` does, with the same code."""

from ansible.module_utils.basic import AnsibleModule

from provisioning.ansible_modules import rollout

DOCUMENTATION = """
module: rackctl_bios
short_description: Bring nodes' BIOS values to their profiles, in waves
options:
  site: {type: path, required: true}
  nodes: {type: list, required: true}
  pace: {type: dict}
  go_on: {type: bool}
  in_service: {type: bool}
"""

if __name__ == "__main__":
    rollout.run(AnsibleModule(rollout.ARGUMENTS, supports_check_mode=True), "bios")
