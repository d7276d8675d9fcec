---
# The role `refusing` must fail, with a message that matches `saying`.
- name: Expect a refusal
  block:
    - name: Apply the role
      ansible.builtin.include_role:
        name: "{{ refusing }}"
        allow_duplicates: true

    - name: Object that it passed
      ansible.builtin.fail:
        msg: It passed.
  rescue:
    - name: Compare the message
      ansible.builtin.assert:
        that: (ansible_failed_result.msg ~ ansible_failed_result.stderr | default('')) is search(saying)
        fail_msg: "{{ ansible_failed_result | to_json }}"
        quiet: true
