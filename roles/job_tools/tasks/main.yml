---
- name: Do nothing until the site asks for it
  ansible.builtin.meta: end_role
  when: not job_tools_enabled | bool

- name: Write the flight recorder's settings
  config_files:
    files:
      /etc/rackctl/flight-recorder.sh: "{{ lookup('template', 'flight-recorder.sh.j2') }}"

- name: Install py-spy, and verify that it runs
  wheel_program:
    path: /usr/local/bin/py-spy
    url: "{{ job_tools_py_spy_url }}"
    sha256: "{{ job_tools_py_spy_sha256 }}"
    proxy: "{{ job_tools_proxy }}"
  when: job_tools_py_spy_url | length > 0
