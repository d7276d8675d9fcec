---
- name: Verify
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Offer a wheel with another program than the pinned one
      ansible.builtin.include_tasks: "{{ tests_folder }}/tasks/refused.yml"
      vars:
        refusing: job_tools
        saying: has the checksum \w+, not f{64}
        job_tools_py_spy_sha256: "{{ 'f' * 64 }}"

    - name: Use both as a job does
      ansible.builtin.shell:
        chdir: /tmp
        cmd: set -eu; SLURM_JOB_ID=7; . /etc/rackctl/flight-recorder.sh; py-spy --version; env
      become: false
      register: job_tools_used
      changed_when: false

    - name: Require the pinned version and the settings
      ansible.builtin.assert:
        that:
          - "'py-spy 0.4.4' in job_tools_used.stdout_lines"
          - "'TORCH_FR_BUFFER_SIZE=3000' in job_tools_used.stdout_lines"
          - "'TORCH_FR_DUMP_TEMP_FILE=/tmp/flight-recorder-7/attempt-0/rank_' in job_tools_used.stdout_lines"
        quiet: true
