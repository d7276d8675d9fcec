---
# Every role has systemd reload, and under Docker's systemd cgroup driver that can take the GPUs from a container.
- name: Look for containers that a reload of systemd would harm  # noqa: risky-shell-pipe
  ansible.builtin.shell: |
    if [ "$(timeout 60 docker info --format '{{ "{{.CgroupDriver}}" }}')" = systemd ]; then
      docker ps --quiet | xargs -r docker inspect --format '{{ "{{.Name}} {{.HostConfig.Runtime}} {{.HostConfig.DeviceRequests}}" }}' |
        awk '$2 == "nvidia" || /\[\[.*gpu/ {print substr($1, 2)}'
    fi
  register: rackctl_gpu_containers
  changed_when: false
  check_mode: false

- name: Report them
  ansible.builtin.debug:
    msg: >-
      Needs a drained node: every role, since a reload of systemd can take the GPUs from
      {{ rackctl_gpu_containers.stdout_lines | join(', ') }}
  when: rackctl_gpu_containers.stdout != ''
