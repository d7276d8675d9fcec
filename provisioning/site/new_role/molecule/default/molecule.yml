---
dependency: {name: galaxy, enabled: false}
prerun: false
driver: {name: default}
platforms:
  - name: molecule-new_role
provisioner:
  name: ansible
  env:
    ANSIBLE_ROLES_PATH: ${MOLECULE_PROJECT_DIRECTORY}/..
    ANSIBLE_PIPELINING: "true"
    ANSIBLE_PYTHON_INTERPRETER: /usr/bin/python3
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
