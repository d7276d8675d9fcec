---
- name: Require a pinned version and safe values
  ansible.builtin.assert:
    that:
      - ansible_facts.distribution_release in monitoring_versions
      - monitoring_retention is match('^\d+[hdwy]$')
      - monitoring_scrape_seconds | int > 0
      - monitoring_alertmanagers | reject('match', '^[][\w.:-]+:\d+$') | length == 0
      - monitoring_nodes | rejectattr('name', 'defined') | length + monitoring_nodes | rejectattr('address', 'defined') | length == 0
    fail_msg: >-
      monitoring_versions must have the host's release, monitoring_retention must be like 30d, each alertmanager
      HOST:PORT, and each of monitoring_nodes must have a name and an address.
    quiet: true

- name: Write the targets, the rules and the dashboard
  config_files:
    files: "{{ monitoring_files | combine({monitoring_dashboard_file: lookup('file', 'dashboard.json')}) }}"
  vars:
    monitoring_files:
      /etc/prometheus/rackctl/nodes.json: "{{ lookup('template', 'targets.json.j2', template_vars={'for_gpus': false}) }}"
      /etc/prometheus/rackctl/gpus.json: "{{ lookup('template', 'targets.json.j2', template_vars={'for_gpus': true}) }}"
      /etc/prometheus/rackctl/alerts.yml: "{{ lookup('file', 'alerts.yml', rstrip=false) }}"

- name: Write Prometheus's settings
  config_files:
    files:
      /etc/prometheus/prometheus.yml: "{{ lookup('template', 'prometheus.yml.j2') }}"
      /etc/default/prometheus: "{{ lookup('template', 'default.j2') }}"
    backup: true

- name: Install Prometheus
  pinned_packages:
    name: prometheus
    install: {prometheus: "{{ monitoring_versions[ansible_facts.distribution_release] }}*"}

- name: Check the settings and the rules
  ansible.builtin.command: promtool check config /etc/prometheus/prometheus.yml
  changed_when: false

# It reads changed targets by itself.
- name: Run Prometheus
  current_services:
    units:
      - name: prometheus.service
        reads: [/etc/prometheus/prometheus.yml, /etc/default/prometheus, /etc/prometheus/rackctl/alerts.yml]

- name: Verify that Prometheus has every node
  ansible.builtin.uri:
    url: http://127.0.0.1:{{ monitoring_port | int }}/api/v1/targets?state=active
    use_proxy: false
  register: monitoring_targets
  until: >-
    monitoring_targets.status == 200 and monitoring_nodes | length ==
    monitoring_targets.json.data.activeTargets | selectattr('scrapePool', 'eq', 'node') | length
  retries: 60
  delay: 3
  when: not ansible_check_mode
