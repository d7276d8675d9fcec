---
- name: Verify
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Require both mounts, now and at boot. Then let one server hang  # noqa: risky-shell-pipe
      ansible.builtin.shell: |
        set -ex
        grep '^filer /shared/data-sets fuse.filer ro,nosuid,nodev' /proc/mounts
        stat -f /scratch
        systemctl is-enabled scratch.mount 'shared-data\x2dsets.mount' rackctl-retry-mounts.timer | xargs | grep -x 'enabled enabled enabled'
        systemd-run --unit=job --working-directory=/scratch --service-type=exec sleep infinity
        echo hung | tee '/srv/100%n $HOME' /srv/down
        mkdir /results && echo precious >/results/file
      changed_when: true

    - name: Change everything while in service
      ansible.builtin.include_role: {name: mounts}
      vars:
        rackctl_may_disrupt: false  # noqa: var-naming[no-role-prefix]
        mounts_timeout: 3
        mounts_file_systems:
          - {path: /shared/data-sets, source: /srv/scratch, type: filer}
          - {path: /results, source: /srv/scratch, type: filer}
          - {path: /down, source: /srv/down, type: filer}
          - {path: /denied, source: /srv/denied, type: filer}

    - name: Require a report of each
      ansible.builtin.assert:
        that: mounts_converged.msg is search(item)
        fail_msg: "{{ mounts_converged.msg }}"
        quiet: true
      loop:
        - /results is not mounted, since it has files
        - /down is not mounted .no answer within 3 s.*/denied is not mounted .access denied by server
        - "Needs a drained node: (?=.*unmount /scratch)(?=.*mount /shared/data-sets again)"

    - name: Require that nothing was hidden, and that the node mounts what comes back  # noqa: risky-shell-pipe
      ansible.builtin.shell: |
        set -ex
        [ "$(grep -c '^filer' /proc/mounts)" = 2 ]
        grep precious /results/file
        [ "$(echo $(cat /etc/rackctl/mounts))" = '/shared/data-sets /results /down /denied' ]
        echo up | tee '/srv/100%n $HOME' /srv/down /srv/denied
        echo precious >/denied/file
        systemctl start rackctl-retry-mounts.service
        timeout 60 sh -c 'until systemctl is-active /down && [ -z "$(systemctl list-jobs --no-legend "*.mount")" ]; do sleep 0.1; done'
        grep precious /denied/file
      changed_when: true

    - name: Take them all away once drained
      ansible.builtin.include_role: {name: mounts}
      vars: {mounts_file_systems: []}

    - name: Require that only the one in use is left, with its job  # noqa: risky-shell-pipe
      ansible.builtin.shell: |
        set -ex
        echo {{ mounts_converged.msg | quote }} | grep '/scratch stays mounted'
        [ "$(awk '/^filer/ {print $2}' /proc/mounts)" = /scratch ]
        [ "$(cd /etc/systemd/system && echo *.mount */*.mount | tr ' ' '\n' | grep -E 'scratch|shared|down|denied' | xargs)" \
          = 'scratch.mount remote-fs.target.wants/scratch.mount' ]
        systemctl is-active job
        grep precious /denied/file
        [ ! -e /etc/rackctl/mounts ]
        [ ! -e /down ]
      changed_when: false
