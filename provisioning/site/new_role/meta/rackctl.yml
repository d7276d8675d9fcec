---
# If true, a software rollout drains and reboots each node for any change to this role. Set it to false if the role
# is safe beside running jobs, or list the variables and files that are not.
disturbs_jobs: true
