- name: none is listed
  outputs: {mounts: checked}
  finds: []
- name: both answer
  outputs: &both {mounts: "/shared/home 0 answers\n/shared/data 0 answers\nchecked"}
  finds: []
- name: one hangs
  outputs: *both
  change: [0 answers, "124 "]
  finds: [mount.hung fault /shared/home]
- name: one is not mounted
  outputs: *both
  change: [answers, missing]
  finds: [mount.missing fault /shared/home]
- name: its export is gone
  outputs: *both
  change: [answers, "stat: cannot read file system information for '/shared/home': Stale file handle"]
  finds: [mount.broken fault /shared/home]
- name: the question could not be asked
  outputs: *both
  change: [0 answers, "125 "]
  finds: [check.unreadable unknown mounts]
- name: the list is cut short
  outputs: *both
  change: [checked, ""]
  finds: [check.unreadable unknown mounts]
