# A PowerEdge XE9680 with eight H100s. Compare it with `rackctl audit --json` on one of yours.
# Patterns take * and ?, in any letter case. A key that is left out is not checked.
model: PowerEdge XE9680

# Add `slots: [...]`, with the ids from the audit, to have an empty slot named in tickets.
gpus: {count: 8, model: "*H100*"}
infiniband_ports: {count: 8}
data_drives: {count: 8, min_gb: 3000}
memory_gib: 2048
# psus: {count: 6}

boot:
  method: pxe  # or http, for UEFI HTTP boot
  # The first pattern that has a port with link wins.
  ports: ["NIC.Integrated.*", "NIC.Slot.*", "NIC.Embedded.*"]

# Exactly one disk must match, and it is erased. BOSS volumes are called DELLBOSS VD or Dell BOSS-N1.
os_disk: {model: "*BOSS*", max_gb: 1000}

# The audit reports where a node differs from these.
bios:
  BootMode: Uefi
  SysProfile: PerfOptimized
# firmware:
#   - {component: BIOS, version: 2.7.4}
