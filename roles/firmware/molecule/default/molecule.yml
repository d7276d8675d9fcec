---
platforms: []
provisioner:
  ansible_args: ["--inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/site/hosts", --diff]
  playbooks:
    create: ../../../../tests/lab_scenario/create.yml
    converge: ../../../../tests/lab_scenario/converge.yml
    destroy: ../../../../tests/lab_scenario/destroy.yml
