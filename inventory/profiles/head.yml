# A head or storage node. Give a node this profile with `head` in the sheet's profile column.
model: PowerEdge R760

# A count of 0 turns off the checks and the roles for those parts.
gpus: {count: 0}
infiniband_ports: {count: 0}
# For a storage node with a ZFS pool: {count: 12, min_gb: 3000}
data_drives: {count: 0}

boot:
  ports: ["NIC.Integrated.*", "NIC.Embedded.*"]

# It has no BOSS card. Exactly two drives must match, and both are erased.
os_disk: {max_gb: 1000, software_mirror: true}

bios:
  BootMode: Uefi
  ErrPrompt: Disabled  # Nobody is there to press F1.
