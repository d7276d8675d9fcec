"""Says which adapter ports are in the wrong mode, and whether the boot card needs its mirror."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from provisioning.model.changes import MakeMirror, SetPortMode
from provisioning.model.findings import Finding
from provisioning.model.hardware import Controller, Hardware, Nic, NicKind
from provisioning.model.profile import Profile
from provisioning.model.section import matches
from provisioning.rules.causes import finding

_PREFIXES = {NicKind.ETHERNET: "NIC", NicKind.INFINIBAND: "InfiniBand"}


def _place(port: str) -> str:
    """A port keeps its place, such as Slot.32-1, though its mode changes what comes before it and its partition."""
    return "-".join(port.partition(".")[2].split("-")[:2])


def port_mode_changes(nics: Sequence[Nic], modes: Mapping[str, NicKind]) -> list[SetPortMode]:
    changes: dict[str, SetPortMode] = {}
    for nic in nics:
        mode = next((mode for pattern, mode in modes.items() if matches(_place(nic.id), pattern)), nic.kind)
        if mode is not nic.kind:
            changes.setdefault(_place(nic.id), SetPortMode(nic.id, mode))
    return list(changes.values())


def with_port_modes_set(hardware: Hardware, modes: Mapping[str, NicKind]) -> Hardware:
    """So that a port in the wrong mode is not taken for a missing adapter, or chosen to boot from."""
    changes = {each.port: each.mode for each in port_mode_changes(hardware.nics or (), modes)}
    if not changes:
        return hardware
    nics = (
        Nic(f"{_PREFIXES[mode]}.{_place(nic.id)}", mode, nic.mac, None) if (mode := changes.get(nic.id)) else nic
        for nic in hardware.nics or ()
    )
    return replace(hardware, nics=tuple(nics))


def mirror_change(controllers: Sequence[Controller], profile: Profile) -> MakeMirror | Finding | None:
    """None if a boot card has any volume at all, or there is no card."""
    by_linux = profile.os_disk is not None and profile.os_disk.software_mirror
    if by_linux or not controllers or any(each.has_volume for each in controllers):
        return None
    card = controllers[0]
    sizes = [each.size_bytes or 0 for each in card.drives]
    is_small = profile.data_drives is None or not profile.data_drives.includes(max(sizes, default=0))
    if len(controllers) == 1 and len(sizes) == 2 and all(sizes) and is_small:
        return MakeMirror(card)
    listed = (
        f"{each.id} has {', '.join(f'{(one.size_bytes or 0) / 1e9:.0f} GB' for one in each.drives) or 'no drive'}"
        for each in controllers
    )
    evidence = "there is no volume, and a mirror is made only on one card with two drives that are no data drives"
    return finding("drive.os_disk_not_found", evidence, *listed)
