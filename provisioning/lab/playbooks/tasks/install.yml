---
- name: Tell the simulated nodes which versions they get  # noqa: run-once[task]
  ansible.builtin.copy:
    dest: "{{ playbook_dir }}/played-{{ now().timestamp() }}.json"
    mode: "0644"
    content: |
      {% set given = {} %}
      {% set wanted = lookup('file', 'variables.json') | from_json %}
      {% for host in ansible_play_hosts %}
      {%   set own = hostvars[host] %}
      {%   set found = wanted | select('in', own) | list %}
      {%   set _ = given.update({host: dict(found | zip(found | map('extract', own)))}) %}
      {% endfor %}
      {{ given | to_json }}
  run_once: true
  changed_when: false
