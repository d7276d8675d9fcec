---
- name: Require a pinned version and safe values
  ansible.builtin.assert:
    that:
      - ansible_facts.distribution_release in cache_versions
      - cache_folder is match('^(/[\w-][\w.-]*)+$')
      - (cache_apt_upstreams | list + cache_apt_tunnels + cache_registries | list) | reject('match', '^[\w.-]+$') | length == 0
      - cache_urls | reject('match', '^https?://[^\s;]+$') | length == 0
      - cache_ports | map('int') | select('gt', 0) | unique | length == cache_ports | length
    fail_msg: >-
      cache_versions must have the host's release. The folder, hosts and registries must have plain names,
      each upstream must be a URL, and each cache must have a port of its own.
    quiet: true

# The package's own registry takes images from anybody, on the port that the first cache needs.
- name: Keep the package's own registry from starting
  ansible.builtin.file:
    src: /dev/null
    dest: /etc/systemd/system/docker-registry.service
    state: link
    follow: false

- name: Install the caches
  pinned_packages:
    name: cache
    install: "{{ cache_versions[ansible_facts.distribution_release] | combine({'ca-certificates': '*'}) }}"
  register: cache_packages

- name: Stop a check at packages that are not there yet
  ansible.builtin.meta: end_role
  when: ansible_check_mode and cache_packages is changed

- name: Make their folders
  ansible.builtin.file:
    path: "{{ cache_folder }}/{{ item }}"
    state: directory
    owner: "{{ item or 'root' }}"
    mode: "0755"
  loop: ["", apt-cacher-ng, docker-registry]

- name: Write the apt cache's settings
  config_files:
    files:
      /etc/apt-cacher-ng/zzz-rackctl.conf: "{{ lookup('template', 'acng.conf.j2') }}"
      /etc/systemd/system/rackctl-registry@.service: "{{ lookup('template', 'registry.service.j2') }}"

- name: Write each registry's settings
  config_files:
    files: "{{ {'/etc/docker/registry/' ~ item.key ~ '.yml': lookup('template', 'registry.yml.j2')} }}"
  loop: "{{ cache_registries | dict2items }}"

- name: Run the apt cache
  current_services:
    units: [{name: apt-cacher-ng.service, reads: [/etc/apt-cacher-ng/zzz-rackctl.conf]}]

- name: Run the registries
  current_services:
    units: [{name: "rackctl-registry@{{ item }}.service", reads: ["/etc/docker/registry/{{ item }}.yml"]}]
  loop: "{{ cache_registries | list }}"

# A registry ends at its start if it cannot reach its upstream.
- name: Verify that each cache answers
  ansible.builtin.uri:
    url: http://127.0.0.1:{{ item }}/{{ 'acng-report.html' if item == cache_apt_port else 'v2/' }}
    use_proxy: false
  register: cache_answer
  until: cache_answer.status == 200
  retries: 10
  delay: 2
  loop: "{{ cache_ports }}"
