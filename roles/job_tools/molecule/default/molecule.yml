---
platforms:
  - name: rackctl-molecule-job-tools
provisioner:
  inventory:
    host_vars:
      rackctl-molecule-job-tools:
        job_tools_enabled: true
        job_tools_py_spy_url: file:///srv/py-spy.whl
        job_tools_recorder_entries: 3000
