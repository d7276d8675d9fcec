---
- name: Verify
  hosts: all
  become: true
  gather_facts: false
  vars:
    as_trainer: ssh -i /root/trainer -o BatchMode=yes -o StrictHostKeyChecking=no trainer@127.0.0.1
    key: "{{ lookup('file', lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') ~ '/trainer.pub') }}"
  tasks:
    - name: Log in, use sudo, and start a job
      ansible.builtin.shell: |
        set -ex
        [ "$({{ as_trainer }} 'id; sudo -n id -u; echo kept >result')" = "uid=2001(trainer) gid=2001(trainer) groups=2001(trainer),100(users),3000(research)
        0" ]
        grep -F ':$HOME; `id` é:' /etc/passwd
        [ "$(stat -c '%u %g %a' /srv/homes/evaluator)" = '2002 3000 750' ]
        if su evaluator -c 'sudo -n true'; then exit 1; fi
        systemd-run --unit=job --uid=trainer sleep infinity
      changed_when: true

    - name: Refuse the id of another account, and to remove rackctl's login
      ansible.builtin.include_tasks: "{{ tests_folder }}/tasks/refused.yml"
      vars:
        refusing: users
        saying: No account was changed.*belongs to evaluator on this host.*ubuntu is the login that rackctl uses
        users_accounts: [{name: newcomer, uid: 2002}, {name: ubuntu, uid: 1000, state: absent}]

    - name: Remove both accounts, and give rackctl's login a key and sudo
      ansible.builtin.include_role: {name: users}
      vars:
        users_accounts:
          - {name: trainer, uid: 2001, state: absent}
          - {name: evaluator, uid: 2002, state: absent}
          - {name: ubuntu, uid: 1000, sudo: true, ssh_keys: ["{{ key }}"]}

    - name: Require that the job and the files are there, and that the login is not
      ansible.builtin.shell: |
        set -ex
        systemctl is-active job
        grep kept /home/trainer/result
        [ -e /srv/homes/evaluator/.profile ]
        if id evaluator; then exit 1; fi
        [ "$(id -Gn trainer)" = trainer ]
        install -D -o trainer -m 600 /root/trainer.pub /home/trainer/.ssh/authorized_keys
        if {{ as_trainer }} true; then exit 1; fi
        if grep -r trainer /etc/sudoers.d; then exit 1; fi
        # From here on, the login depends on the role for sudo.
        rm /etc/sudoers.d/ubuntu
      changed_when: true

    - name: List the first account again, and leave out rackctl's login
      ansible.builtin.include_role: {name: users}
      vars:
        users_accounts: [{name: trainer, uid: 2001}]

    - name: Require both to log in
      ansible.builtin.shell: |
        set -ex
        {{ as_trainer }} grep kept result
        {{ as_trainer | replace('trainer@', 'ubuntu@') }} sudo -n true
      changed_when: false
