# A PowerEdge XE9680 with eight H100s. Compare it with `rackctl audit --json` on one of yours.
# Patterns take * and ?, in any letter case. A key that is left out is not checked.
model: PowerEdge XE9680

# Add `slots: [...]`, with the ids from the audit, to have an empty slot named in tickets.
gpus: {count: 8, model: "*H100*"}
infiniband_ports: {count: 8}
data_drives: {count: 8, min_gb: 3000}
memory_gib: 2048
# psus: {count: 6}

# Adapters that arrive in Ethernet mode are switched. Name the fabric's slots alone, as the audit shows them.
# port_modes: {"Slot.3[2-9]-*": infiniband}

# Ubuntu 22.04 is the default.
# system: {release: "24.04"}

boot:
  method: pxe  # or http, for UEFI HTTP boot
  # The first pattern that has a port with link wins.
  ports: ["NIC.Integrated.*", "NIC.Slot.*", "NIC.Embedded.*"]
  # The boot options that come first. Unsourced: with the disk first, a reboot does not depend on MAAS.
  # order: ["BOSS.*", "NIC.PxeDevice.*"]

# Without this, a node has one untagged port. docs/networks.md explains it.
# network:
#   bond: {ports: ["NIC.Integrated.*"]}
#   mtu: 9000
#   vlans: [{id: 100, column: storage_ip}]

# Exactly one disk must match, and it is erased. BOSS volumes are called DELLBOSS VD or Dell BOSS-N1.
os_disk: {model: "*BOSS*", max_gb: 1000}
# A controller of this name that has two drives and no volume gets a mirror.
os_mirror: "*BOSS*"

# What `rackctl health` expects. A version may be a pattern, or a list of them.
health:
  nvlinks: 18
  pcie_generation: 5
  pcie_width: 16
  link_gbit: 400
  # driver: 580.126.16
  # vbios: 96.00.A5.00.01
  # adapter_firmware: 28.41.*

# The floors of `rackctl burn-in`, which also compares nodes with each other. Set yours from a good rack. The last two
# are from Azure's health checks for the H100, whose all-reduce is that of nccl-tests.
# burn_in: {tflops: 550, nvlink_gb_per_second: 460, rdma_gbit: 380}

# Neither Dell nor NVIDIA publishes a list for the XE9680. Every name here exists on an R750; none was seen on an
# XE9680. `rackctl bios diff` checks them against your servers' own registry.
bios:
  # Sourced: Dell's advice for 16G servers, "BIOS Settings for Optimized Performance on Next-Generation Dell PowerEdge
  # Servers". The last two follow from the first, as they do on an R760, and are only verified.
  SysProfile: PerfOptimized
  ProcC1E: Disabled
  ProcCStates: Disabled

  # Not sourced: what rackctl needs.
  BootMode: Uefi
  SecureBoot: Disabled  # It blocks the drivers' unsigned modules, and setpci.
  ErrPrompt: Disabled  # Nobody is there to press F1.

  # Not sourced, and left to you.
  # NVIDIA's NCCL guide warns that the IOMMU can slow GPUDirect. But on an R750 this also turns x2APIC off,
  # and what that does to 224 threads is unknown.
  # ProcVirtualization: Disabled
  # LogicalProc: Enabled
  # AcPwrRcvry: Last

# `rackctl firmware baseline NODE --catalog Catalog.xml.gz` prints this section. Without a package, a version is
# only checked. Sourced: NVIDIA's compatibility list has the XE9680 at these two versions.
# firmware:
#   - {component: BIOS, version: 2.7.4}
#   - component: iDRAC.Embedded.*
#     version: 7.20.60.50
#     package: packages/iDRAC_WN64_7.20.60.50.EXE
#     checksum: sha256:DIGITS
