---
platforms:
  - name: rackctl-molecule-users
provisioner:
  inventory:
    host_vars:
      rackctl-molecule-users:
        users_groups: [{name: research, gid: 3000}]
        users_accounts:
          - name: trainer
            uid: 2001
            groups: [research, users]
            comment: "$$HOME; `id` é"
            ssh_keys: ["{{ lookup('file', lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') ~ '/trainer.pub') }}"]
            sudo: true
          - {name: evaluator, uid: 2002, group: research, home: /srv/homes/evaluator}
