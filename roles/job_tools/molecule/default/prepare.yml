---
# The container reaches no index, so the wheel is made of the development environment's py-spy.
- name: Prepare
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Bring the program
      ansible.builtin.copy:
        src: "{{ ansible_playbook_python | dirname }}/py-spy"
        dest: /srv/py_spy.data/scripts/
        mode: "0644"

    - name: Pack it
      ansible.builtin.command:
        cmd: python3 -m zipfile --create /srv/py-spy.whl /srv/py_spy.data
        creates: /srv/py-spy.whl
