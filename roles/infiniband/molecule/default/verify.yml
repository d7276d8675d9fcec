---
- name: Verify
  hosts: all
  become: true
  vars: {refusing: infiniband}
  tasks:
    - name: Read what is in force
      ansible.builtin.shell: |
        wc -l </var/lib/stand-in/boots
        cat /run/stand-in/sys/module/mlx5_core/version /run/stand-in/sys/class/infiniband/mlx5_3/node_desc
        echo
        apt-mark showhold doca-ofed
        dpkg-query --show '--showformat=${Version}\n' dkms
        systemctl is-enabled openibd rackctl-name-adapters.timer
        systemctl show --property=DefaultLimitMEMLOCK
      register: infiniband_found
      changed_when: false
      failed_when: >-
        infiniband_found.stdout_lines !=
        ['2', '25.10.1', inventory_hostname ~ ' mlx5_3', 'doca-ofed', '2.8.7', 'enabled', 'enabled', 'DefaultLimitMEMLOCK=infinity']

    - name: Make an interface that sysfs calls IPoIB
      ansible.builtin.shell: |
        set -e
        ip link add ibp26s0 mtu 4092 type veth
        mkdir -p /run/stand-in/sys/class/net/ibp26s0
        echo 32 >/run/stand-in/sys/class/net/ibp26s0/type
      changed_when: true

    - name: Give it an address while in service, and then ask for another
      ansible.builtin.include_role: {name: infiniband, tasks_from: activate}
      loop: [198.51.100.11/24, 198.51.100.12/24]
      vars:
        rackctl_may_disrupt: false  # noqa: var-naming[no-role-prefix]
        rackctl_ipoib: [{interface: ibp26s0, address: "{{ item }}", mtu: 2044}]  # noqa: var-naming[no-role-prefix]

    - name: Require the first, now and from systemd-networkd as at a boot  # noqa: risky-shell-pipe
      ansible.builtin.shell: |
        set -ex
        echo {{ infiniband_ipoib.msg | quote }} | grep 'Needs a drained node: change IPoIB on ibp26s0'
        has_it='ip address show ibp26s0 up | tr -d "\n" | grep "mtu 2044 .* inet 198.51.100.11/24"'
        sh -c "$has_it"
        ip link del ibp26s0 && ip link add ibp26s0 mtu 4092 type veth
        systemctl start systemd-networkd
        timeout 60 sh -c "until $has_it; do sleep 0.1; done"
        systemctl stop systemd-networkd.socket systemd-networkd
      changed_when: true

    - name: List no address once drained
      ansible.builtin.include_role: {name: infiniband, tasks_from: activate}

    - name: Require that nothing is left of it
      ansible.builtin.shell: ip -4 address show ibp26s0; find /etc/systemd/network /etc/modules-load.d -name '*ipoib*'
      register: infiniband_left
      changed_when: false
      failed_when: infiniband_left.stdout != ''

    - name: Ask for an adapter more than there is
      ansible.builtin.include_tasks: "{{ tests_folder }}/tasks/refused.yml"
      vars: {infiniband_ports: 9, saying: sees 8 InfiniBand adapters}

    - name: Turn Secure Boot on, and take one adapter from its driver
      ansible.builtin.shell: |
        printf '\6\0\0\0\1' >/run/stand-in/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c
        rm -r /run/stand-in/sys/class/infiniband/mlx5_8
      changed_when: true

    - name: Ask for DOCA
      ansible.builtin.include_tasks: "{{ tests_folder }}/tasks/refused.yml"
      vars: {saying: Secure Boot}

    - name: Ask for the in-box stack, which is signed
      ansible.builtin.include_tasks: "{{ tests_folder }}/tasks/refused.yml"
      vars: {infiniband_stack: inbox, saying: The driver has 7 InfiniBand ports}

    - name: Require its real tools
      ansible.builtin.command: which ibstat ib_write_bw ibv_devinfo
      changed_when: false
