"""What can be wrong with a lab server. Its equipment then shows the symptoms, and never the name."""

from dataclasses import dataclass
from difflib import get_close_matches

from provisioning.lab import xe9680
from provisioning.lab.errors import LabError

CABLED_PORT = ("the cabled port",)


@dataclass(frozen=True)
class Kind:
    effect: str
    parts: tuple[str, ...] = ()
    inside: bool = False
    """The technician must switch the server off to mend it."""


PHYSICAL = {
    "gpu.missing": Kind("a GPU is not detected", xe9680.GPUS, inside=True),
    "nic.missing": Kind("an InfiniBand adapter is not detected", xe9680.INFINIBAND_PORTS, inside=True),
    "drive.missing": Kind("a data drive is not detected", xe9680.DATA_DRIVES, inside=True),
    "drive.failed": Kind("a data drive is dead", xe9680.DATA_DRIVES, inside=True),
    "drive.os_disk_not_found": Kind("the boot card is not detected", inside=True),
    "memory.failed": Kind("a DIMM has uncorrectable errors", xe9680.DIMMS, inside=True),
    "psu.failed": Kind("a power supply is dead", xe9680.PSUS),
    "psu.input_lost": Kind("a power cord is out", xe9680.PSUS),
    "link.down": Kind("the Ethernet cable is out"),
    "link.miswired": Kind("the Ethernet cable is in another switch port", CABLED_PORT),
    "cable.missing": Kind("a backplane cable is out, and its drives are gone", (xe9680.BACKPLANE_CABLE,), inside=True),
    "thermal.overheating": Kind("the inlet air is too hot"),
    "post.halted": Kind("POST stops at a prompt", inside=True),
}
"""Named after the cause that should be found. A seeded lab draws its faults from these."""

MAY_PASS_WITH_A_REBOOT = ("gpu.xid", "gpu.hung", "nvlink.down", "nvlink.no_peers", "drive.hung")
"""The technician switches the server off for one of these only if it has outlasted a reboot."""
OF_A_RACK = ("switch.down", "power.feed_lost")
OF_A_PAIR = ("link.swapped", "identity.swapped")

OTHER = {
    "switch.down": Kind("its switch is off; give it to the whole rack"),
    "power.feed_lost": Kind("one of its two power feeds is off; give it to the whole rack"),
    "link.swapped": Kind("two nodes with this have each other's switch ports", CABLED_PORT),
    "identity.swapped": Kind("two nodes with this have each other's BMC addresses"),
    "bond.member_down": Kind("one cable of its bond is out", xe9680.CABLED_PORTS),
    "bond.miswired": Kind("one cable of its bond is in another switch port", xe9680.CABLED_PORTS),
    "bond.not_aggregated": Kind("the switch port of one cable speaks no LACP", xe9680.CABLED_PORTS),
    "network.mtu_too_small": Kind("its switch ports drop packets of more than 1500 bytes"),
    "raid.degraded": Kind("a drive of its software mirror has failed", xe9680.SYSTEM_DRIVES),
    "mirror.unreachable": Kind("the installer cannot reach the package mirror"),
    "bmc.unreachable": Kind("the iDRAC is dead"),
    "bmc.hangs": Kind("the iDRAC takes connections and never answers"),
    "bmc.login_refused": Kind("the iDRAC has another password"),
    "bmc.password_change_required": Kind("the iDRAC insists on a new password"),
    "bmc.strict_passwords": Kind("the iDRAC refuses a new password of under 24 characters, and quotes it"),
    "bmc.ignores_password": Kind("the iDRAC accepts a new password, and keeps the old one"),
    "bmc.cuts_password": Kind("the iDRAC keeps only 8 characters of a new password"),
    "bmc.logins_outlive_password": Kind("the iDRAC's logins stay open when its password changes"),
    "bmc.busy": Kind("all 8 login slots are taken"),
    "bmc.not_redfish": Kind("some other web server has the address"),
    "bmc.certificate_changed": Kind("the iDRAC has a new certificate"),
    "identity.mismatch": Kind("another server is in this place"),
    "bios.job_failed": Kind("BIOS jobs end CompletedWithErrors"),
    "bios.foreign_change": Kind("someone has staged a BIOS value"),
    "bmc.foreign_job": Kind("someone has staged a firmware package"),
    "bmc.lifecycle_in_use": Kind("the Lifecycle Controller is in use, so jobs stay New"),
    "bmc.lifecycle_disabled": Kind("the Lifecycle Controller is disabled"),
    "bmc.jobs_die": Kind("every job stays Scheduled with PR30, and never runs"),
    "bmc.locked_down": Kind("the iDRAC's system lockdown is on"),
    "bmc.collection_fails": Kind("SupportAssist collections fail"),
    "bmc.no_screenshot": Kind("the iDRAC cannot take a screenshot"),
    "drive.boot_card_decommissioned": Kind("the boot card refuses a new volume with STOR060"),
    "firmware.job_failed": Kind("flashes fail"),
    "firmware.not_applied": Kind("flashes report success, and the old version stays"),
    "firmware.loses_gpu": Kind("a GPU is gone after a flash"),
    "firmware.breaks_nvlink": Kind("an NVLink is inactive after a flash"),
    "firmware.halts_post": Kind("POST stops at a prompt after a flash"),
    "power.stuck": Kind("the iDRAC accepts On and does nothing"),
    "pxe.no_request": Kind("the switch port is in the wrong VLAN"),
    "commission.failed": Kind("a commissioning script fails"),
    "commission.test_failed": Kind("the disk test fails"),
    "drive.fails_smart": Kind("a drive looks well to the iDRAC, and fails MAAS's test", xe9680.DATA_DRIVES),
    "install.failed": Kind("the installer fails"),
    "drive.data_at_risk": Kind("a preseed adds a data disk to the installer's configuration"),
    "drive.erase_fails": Kind("a drive's own sanitize fails", xe9680.DATA_DRIVES),
    "drive.os_misplaced": Kind("Linux shows / on a data disk"),
    "cloud_init.failed": Kind("cloud-init ends with an error"),
    "clock.skewed": Kind("the node's clock is an hour slow, which breaks apt in the installer"),
    "exporter.down": Kind("the node exporter does not answer"),
    "gpu.xid": Kind("a GPU's firmware times out, in every boot", xe9680.GPUS),
    "gpu.xid_once": Kind("the same, until the next boot", xe9680.GPUS),
    "node.frozen": Kind("its system has frozen, until the next boot"),
    "node.lacks_pytorch": Kind("PyTorch is not installed"),
    "gpu.failed": Kind("a GPU has failed to remap a row", xe9680.GPUS),
    "gpu.hung": Kind("nvidia-smi never ends"),
    "gpu.in_use": Kind("somebody uses the GPUs behind the scheduler's back"),
    "nvlink.down": Kind("one NVLink of a GPU is inactive", xe9680.GPUS),
    "nvlink.no_peers": Kind("the driver cannot find its NVLink peers, and says so only as a warning"),
    "fabric_manager.down": Kind("Fabric Manager has died, and the GPUs look well"),
    "pcie.degraded": Kind("a GPU's link has half its width", xe9680.GPUS, inside=True),
    "pcie.acs_on": Kind("ACS is on at every bridge"),
    "link.fabric_down": Kind("an InfiniBand cable is out", xe9680.INFINIBAND_PORTS),
    "link.flapping": Kind("an InfiniBand link drops between any two checks", xe9680.INFINIBAND_PORTS),
    "fabric.no_subnet_manager": Kind("no subnet manager reaches its ports"),
    "zpool.degraded": Kind("the pool has lost a drive", xe9680.DATA_DRIVES),
    "drive.hung": Kind("a drive freezes when it is asked for its health", xe9680.DATA_DRIVES),
    "disk.full": Kind("the OS disk is 98% full"),
    "fan.full_speed": Kind("the fans are stuck at full speed"),
    "gpu.corrupts": Kind("a GPU gives wrong products under load", xe9680.GPUS),
    "gpu.slow": Kind("a GPU is a third slower under load", xe9680.GPUS),
    "driver.slow": Kind("every GPU is a tenth slower under load"),
    "gpu.diagnostic_failed": Kind("a GPU fails DCGM's power test", xe9680.GPUS),
    "gpu.diagnostic_incomplete": Kind("DCGM passes a GPU whose memory it could not allocate", xe9680.GPUS),
    "rdma.no_cuda": Kind("its perftest was built without CUDA"),
    "rdma.no_perftest": Kind("its perftest cannot start, for want of a library"),
    "rdma.slow": Kind("an adapter writes GPU memory slowly", xe9680.INFINIBAND_PORTS),
    "collective.failed": Kind("every group that it is in fails"),
    "collective.slow": Kind("every group that it is in is slow"),
    "ssh.host_key_changed": Kind("the node has a new host key"),
    "node.runs_job": Kind("the lab's scheduler has a job on it"),
    "node.in_use": Kind("it is running somebody's system"),
    "node.in_use_in_maas": Kind("somebody has deployed it with MAAS"),
}

QUIRKS = {
    "quirk.old_log_entries": Kind("its logs hold faults that the factory mended"),
    "quirk.lid_opened": Kind("its lid was opened, which makes its health critical"),
    "quirk.needs_ac_cycle": Kind("POST stops at a prompt until the AC power is cycled"),
    "quirk.needs_bmc_restart": Kind("the iDRAC ignores On until it is restarted"),
    "quirk.mirror_down_once": Kind("the package mirror is down during its first install"),
    "quirk.self_enlisted": Kind("it was booted once, and MAAS knows it under a random name"),
    "quirk.enlistment_cut_short": Kind("it was switched off while it enlisted itself in MAAS"),
    "quirk.deploy_undone": Kind("MAAS 3.4 undoes its first deployment"),
    "quirk.usb_nic": Kind("the iDRAC's USB network device is there at commissioning, and gone at the first boot"),
    "quirk.bond_in_netplan": Kind("its system has a bond and a VLAN that were set up by hand"),
    "quirk.ignores_setup_override": Kind("a boot to the BIOS setup falls through to PXE"),
    "quirk.ignores_first_power_on": Kind("the first On does nothing"),
    "quirk.pxe_disabled": Kind("PXE is off in the BIOS, and its port is read-only until it is on"),
    "quirk.boot_port_set": Kind("the cabled port is the boot port already"),
    "quirk.factory_password": Kind("the iDRAC has its factory password, which is in the sheet"),
    "quirk.forced_password_change": Kind("the same, and nothing else works until it is changed"),
    "quirk.wrong_bmc_clock": Kind("the iDRAC's clock is a day slow"),
    "quirk.no_mirror": Kind("the boot card has no volume"),
    "quirk.no_sanitize": Kind("a drive cannot sanitize itself", xe9680.DATA_DRIVES),
    "quirk.no_decommission": Kind("the boot card's drives can be erased only one by one, after its volume is deleted"),
    "quirk.one_storage_job": Kind("each storage controller takes one job for each boot"),
    "quirk.ethernet_mode": Kind("an InfiniBand adapter is in Ethernet mode", xe9680.INFINIBAND_PORTS),
    "quirk.keeps_no_firmware": Kind("the iDRAC keeps no previous version after a flash"),
    "quirk.job_vanishes": Kind("the job of a BIOS flash is gone once it has run"),
    "quirk.flash_resets_bios": Kind("a BIOS flash puts LogicalProc back to its default"),
    "quirk.bios_job_fails_beside_flash": Kind("BIOS values fail in the boot that flashes the BIOS"),
    "quirk.jobs_use_up_override": Kind("the boot that runs jobs uses up the one-time boot target"),
    "quirk.setup_uses_lifecycle": Kind("in the BIOS setup the Lifecycle Controller is in use, and jobs stay New"),
    "quirk.setup_holds_jobs": Kind("the same, while the Lifecycle Controller says that it is ready"),
    "quirk.jobs_die": Kind("jobs stay Scheduled with PR30, until the iDRAC has been restarted"),
    "quirk.jobs_die_at_boot": Kind("the same, but it shows only in the boot that should run them"),
    "quirk.dead_job_left": Kind("somebody has left a job that is Scheduled with PR30"),
    "quirk.jobs_stick": Kind("only force deletes a job with PR30, or one that waits for a reboot or an AC cycle"),
    "quirk.flashes_beside_host": Kind("a package is written at once, and its job then waits for a reboot"),
    "quirk.jobs_wait_on": Kind("a job that has waited for a reboot or an AC cycle never turns Completed"),
    "quirk.only_job_service": Kind("the jobs are only in the standard job service, as a later iDRAC10 may have them"),
    "quirk.no_boot_mode": Kind("the BIOS has no BootMode, as on some servers with an iDRAC10"),
    "quirk.ignores_shutdown": Kind("the system does not react to the power button"),
    "quirk.job_xid": Kind("a job has caused a page fault on a GPU", xe9680.GPUS),
    "quirk.mig_mode": Kind("a GPU is in MIG mode, and lists no NVLink", xe9680.GPUS),
    "quirk.dcgm_warns": Kind("DCGM prints a warning about a setting as Fail", xe9680.GPUS),
    "quirk.blank_macs": Kind("the interfaces have blank MACs"),
    "quirk.always_link_up": Kind("every Ethernet port says LinkUp, at speed 0 if it is down"),
    "quirk.broken_expand": Kind("$expand is offered, and returns broken JSON"),
    "quirk.flaky": Kind("a fifth of the iDRAC's answers are 503 or a dropped connection"),
    "quirk.loses_replies": Kind("the first write of each kind, to iDRAC or MAAS, works but is answered with an error"),
}
"""A good node with one of these should still become ready."""

KINDS = PHYSICAL | OTHER | QUIRKS


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        nearest = get_close_matches(name, KINDS, n=1, cutoff=0)[0]
        raise LabError(f"'{name}' is not a fault. Did you mean '{nearest}'? `rackctl lab faults` lists them.")
    return KINDS[name]
