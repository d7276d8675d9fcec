- name: both drives work
  profile: &mirrored
    os_disk: {max_gb: 1000, software_mirror: true}
  outputs: &mdstat
    mirrors: |
      Personalities : [raid1]
      md0 : active raid1 nvme1n1p2[1] nvme0n1p2[0]
            937034752 blocks super 1.2 [2/2] [UU]
            bitmap: 2/7 pages [8KB], 65536KB chunk

      unused devices: <none>
  finds: []
- name: one has failed
  profile: *mirrored
  outputs: *mdstat
  change: ['(?s)\[1\](.*)2/2\] \[UU', '[1](F)\g<1>2/1] [U_']
  finds: [raid.degraded fault nvme1n1]
- name: one is gone
  profile: *mirrored
  outputs: *mdstat
  change: ['(?s)nvme1n1p2\[1\] (.*)2/2\] \[UU', '\g<1>2/1] [U_']
  finds: [raid.degraded fault]
- name: one is being filled
  profile: *mirrored
  outputs: *mdstat
  change: ['2/2\] \[UU\]', "2/1] [U_]\n      [=>...................]  recovery =  6.2% (58096154/937034752)"]
  finds: [raid.rebuilding warning md0]
- name: it was installed without a mirror
  profile: *mirrored
  outputs: {mirrors: "Personalities :\nunused devices: <none>"}
  finds: [os.differs warning]
