---
- name: Verify
  hosts: all
  become: true
  gather_subset: ["!all", "!min", distribution]
  vars:
    rackctl_may_disrupt: false
    another_key: "{{ 'Another key, which must not reach a busy node.' | b64encode }}"
  tasks:
    - name: See that the node has joined drained, and start a job on one GPU
      ansible.builtin.shell: |
        set -ex
        test "$(sinfo --noheader --format=%T,%E,%G)" = drained,rackctl:new,gpu:h100:8
        test "$(stat --format=%U,%a /etc/munge/munge.key)" = munge,400
        scontrol update NodeName={{ inventory_hostname }} State=RESUME
        sbatch --gpus=1 --output=/tmp/job --wrap='cat /dev/nvidia0 /dev/nvidia1; echo started; sleep infinity'
        timeout 120 sh -c 'until grep -qs started /tmp/job; do sleep 0.2; done'
        # No driver is behind the stand-ins, so one that the job may open has no such device.
        grep 'nvidia0: No such device' /tmp/job
        {{ 'true' if ansible_facts.distribution_release == 'jammy' else "grep 'nvidia1: Operation not permitted' /tmp/job" }}
      changed_when: true

    - name: Give the node another key
      ansible.builtin.include_role: {name: slurm, allow_duplicates: true}
      vars: {slurm_munge_key: "{{ another_key }}"}

    - name: Give the controller another key
      vars: {slurm_munge_key: "{{ another_key }}", rackctl_slurm_cluster: "{{ test_cluster }}"}
      block:
        - name: Apply the role
          ansible.builtin.include_role: {name: slurm, allow_duplicates: true}

    - name: Give the controller a setting with which it does not start
      ansible.builtin.include_tasks: "{{ tests_folder }}/tasks/refused.yml"
      vars:
        refusing: slurm
        rackctl_slurm_cluster: "{{ test_cluster }}"
        slurm_settings: {NoSuchSetting: 1}
        saying: (?s)NoSuchSetting.*runs on its earlier files again

    - name: See that the key is the first one, and that the job has lived through it all  # noqa: risky-shell-pipe
      ansible.builtin.shell: |
        set -ex
        grep 'guards nothing' /etc/munge/munge.key
        test "$(squeue --noheader --format=%T)" = RUNNING
        pgrep --full '^sleep infinity'
        test "$(journalctl --all | grep --count {{ slurm_munge_key[:40] | regex_replace('^(.)', '[\\1]') | quote }})" = 0
      changed_when: false
