"""What nvme-cli does to a lab server's drives. Each function takes the arguments that follow the script's name."""

from provisioning.lab import xe9680
from provisioning.lab.server import Server

_NEVER, _SUCCEEDED, _RUNNING, _FAILED = range(4)
_MINUTES = 1


def disk_at(server: Server, device: str) -> xe9680.Disk:
    return {f"/dev/nvme{index}n1": each for index, each in enumerate(server.disks)}[device]


def refuses_io(server: Server, disk: xe9680.Disk) -> bool:
    return server.sanitize_status.get(disk.slot) in (_RUNNING, _FAILED)


def read(server: Server, device: str) -> tuple[int, str]:
    if (slot := disk_at(server, device).slot) == server.faults.get("quirk.no_sanitize"):
        return 0, "sanicap   0\nNVMe status: INVALID_LOG_PAGE\nod: cannot skip past end of combined input"
    return 0, f"sanicap   3\nsstat   {server.sanitize_status.get(slot, _NEVER)}"


def sanitize(server: Server, device: str, serial: str, _action: str) -> tuple[int, str]:
    disk = disk_at(server, device)
    if disk.serial != serial or disk.is_for_the_system:
        return 1, f"{device} is not {serial}, or is mounted"
    if server.sanitize_status.get(disk.slot) == _RUNNING:
        server.referee.record("blind-write", server.name, f"{disk.slot} was told to sanitize while it did so")
        return 1, "NVMe status: SANITIZE_IN_PROGRESS"

    def finish() -> None:
        has_failed = disk.slot == server.faults.get("drive.erase_fails")
        server.sanitize_status[disk.slot] = _FAILED if has_failed else _SUCCEEDED
        server.history.sanitized += [] if has_failed else [disk.slot]

    server.sanitize_status[disk.slot] = _RUNNING
    server.clock.after(_MINUTES, finish)
    return 0, ""
