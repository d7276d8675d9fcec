---
- name: Make a key with which the node can log in to itself
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Make the key
      ansible.builtin.shell: ssh-keygen -q -t ed25519 -N '' -f /root/trainer && cat /root/trainer.pub
      register: users_key
      changed_when: true

    - name: Keep its public half
      ansible.builtin.copy:
        dest: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/trainer.pub"
        content: "{{ users_key.stdout }}\n"
        mode: "0644"
      delegate_to: localhost
      become: false
