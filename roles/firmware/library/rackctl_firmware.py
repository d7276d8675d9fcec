"""Does what `rackctl firmware plan` and `apply` do, with the same code."""

from ansible.module_utils.basic import AnsibleModule

from provisioning.ansible_modules import rollout

DOCUMENTATION = """
module: rackctl_firmware
short_description: Bring nodes' firmware to their profiles, in waves
options:
  site: {type: path, required: true}
  nodes: {type: list, required: true}
  pace: {type: dict}
  go_on: {type: bool}
  in_service: {type: bool}
  allow_downgrade: {type: bool}
"""

if __name__ == "__main__":
    arguments = rollout.ARGUMENTS | {"allow_downgrade": {"type": "bool", "default": False}}
    rollout.run(AnsibleModule(arguments, supports_check_mode=True), "firmware")
