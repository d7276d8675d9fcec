---
# Shared by every scenario. Molecule finds it from the root of the git checkout.
dependency: {name: galaxy, enabled: false}
prerun: false
driver: {name: default}
provisioner:
  name: ansible
  ansible_args: ["--inventory=${MOLECULE_PROJECT_DIRECTORY}/../../tests/containers/inventory"]
  env:
    ANSIBLE_ROLES_PATH: ${MOLECULE_PROJECT_DIRECTORY}/..
    ANSIBLE_PIPELINING: "true"
    ANSIBLE_INTERNAL_POLL_INTERVAL: "0.02"
    ANSIBLE_PYTHON_INTERPRETER: /usr/bin/python3
  playbooks:
    create: ../../../../provisioning/site/new_role/molecule/default/create.yml
    converge: ../../../../tests/containers/converge.yml
    destroy: ../../../../provisioning/site/new_role/molecule/default/destroy.yml
scenario:
  test_sequence: [create, prepare, check, converge, idempotence, verify, destroy]
