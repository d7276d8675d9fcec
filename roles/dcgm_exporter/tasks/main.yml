---
- name: Leave out a node without GPUs
  ansible.builtin.meta: end_role
  when: dcgm_exporter_gpus | string == '0'

- name: Require the count of GPUs and safe values
  ansible.builtin.assert:
    that:
      - dcgm_exporter_gpus | int > 0
      - 0 < dcgm_exporter_port | int < 65536
      - dcgm_exporter_reference is match('^\w[\w.:/@-]+$')
      - dcgm_exporter_extra_counters | reject('match', '^\w+, *\w+,[^,\n]*$') | length == 0
    fail_msg: >-
      The profile must give gpus.count, or 0 for none. The port and the image must be valid,
      and each of dcgm_exporter_extra_counters must be FIELD, TYPE, HELP with no further comma.
    quiet: true

- name: Look for the driver, Docker's runtime and the image  # noqa: risky-shell-pipe
  ansible.builtin.shell: |
    if timeout 120 nvidia-smi --list-gpus >/dev/null; then echo driver; fi
    if docker info --format '{{ "{{.Runtimes}}" }}' | grep -q nvidia; then echo runtime; fi
    if docker image inspect {{ dcgm_exporter_reference | quote }} >/dev/null; then echo image; fi
  register: dcgm_exporter_found
  changed_when: false
  check_mode: false

- name: Stop at a node that cannot run GPU containers
  ansible.builtin.include_role:
    name: rackctl
    tasks_from: unmet
  vars:
    rackctl_unmet: DCGM needs a working driver and Docker with its present settings, from the nvidia_driver and docker roles
  when: dcgm_exporter_lacks_its_base

- name: Leave the rest until it can
  ansible.builtin.meta: end_role
  when: dcgm_exporter_lacks_its_base

- name: Install DCGM
  pinned_packages:
    name: dcgm
    repository: {url: "{{ dcgm_exporter_repository }}", suite: /, key: "{{ dcgm_exporter_key }}"}
    install: "{{ dict(dcgm_exporter_packages | product([dcgm_exporter_pin]), curl='*') }}"
    # Later versions split into more packages, which depend on each other exactly.
    pin: {"*dcgm*": "{{ dcgm_exporter_pin }}", datacenter-gpu-manager-*: "{{ dcgm_exporter_pin }}", nv-hostengine: "{{ dcgm_exporter_pin }}"}
    hold: [datacenter-gpu-manager-*]
    defer: "{{ 'nothing' if rackctl_may_disrupt | bool else 'replacing' }}"
  register: dcgm_exporter_install

- name: Leave the rest until the node is drained
  ansible.builtin.meta: end_role
  when: dcgm_exporter_install.deferred

- name: Pull the exporter's image
  ansible.builtin.command:
    argv: [docker, pull, --quiet, "{{ dcgm_exporter_reference }}"]
  register: dcgm_exporter_pull
  until: dcgm_exporter_pull is not failed
  retries: 2
  delay: 5
  changed_when: true
  when: "'image' not in dcgm_exporter_found.stdout_lines"

- name: Write the counters and the unit
  config_files:
    files:
      /etc/dcgm-exporter/rackctl.csv: "{{ lookup('template', 'counters.csv.j2') }}"
      /etc/systemd/system/nvidia-dcgm-exporter.service: "{{ lookup('template', 'exporter.service.j2') }}"

- name: Run DCGM and the exporter
  current_services:
    units:
      - {name: nvidia-dcgm.service}
      - {name: nvidia-dcgm-exporter.service, reads: [/etc/dcgm-exporter/rackctl.csv]}

- name: Verify that every GPU is in the metrics  # noqa: risky-shell-pipe
  ansible.builtin.shell: |
    for _ in $(seq 60); do
      gpus=$(curl --silent --max-time 10 --noproxy '*' http://127.0.0.1:{{ dcgm_exporter_port | int }}/metrics |
        grep -oP '^DCGM_FI_DEV_GPU_TEMP\{.*?\KUUID="[^"]+"' | sort -u | wc -l)
      if [ "$gpus" -ge {{ dcgm_exporter_gpus | int }} ]; then exit; fi
      sleep 2
    done
    echo "The exporter shows $gpus of {{ dcgm_exporter_gpus | int }} GPUs. Its log ends:" >&2
    journalctl --boot --lines=8 --output=cat --unit=nvidia-dcgm-exporter >&2
    exit 1
  changed_when: false
