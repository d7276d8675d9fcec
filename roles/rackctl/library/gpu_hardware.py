"""Reads what the driver roles must know. It needs neither lspci nor a driver."""

import platform
import re
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: gpu_hardware
short_description: GPUs, InfiniBand adapters, Secure Boot, and whether the loaded drivers are the installed ones
options:
  sysfs: {description: Where the kernel shows the hardware., type: path, default: /sys}
  require_gpu_driver: {description: Fail unless the running kernel has an nvidia module of this version.}
  kernel: {description: The kernel whose compiler is looked for. By default the running one.}
"""

_NVIDIA_GPU = ("0x10de", "0x03")
_INFINIBAND_ADAPTER = ("0x15b3", "0x0207")
_SECURE_BOOT = "firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _pci_devices(sysfs: Path, vendor: str, kind: str) -> list[str]:
    return sorted(
        device.name
        for device in sysfs.glob("bus/pci/devices/*")
        if _read(device / "vendor") == vendor
        and _read(device / "class").startswith(kind)
        and not (device / "physfn").exists()
    )


def _secure_boot_is_on(sysfs: Path) -> bool:
    """The variable is four bytes of attributes and then the value. A kernel can be locked down without it."""
    lockdown = _read(sysfs / "kernel/security/lockdown")
    return _read(sysfs / _SECURE_BOOT).endswith("\x01") or bool(lockdown and "[none]" not in lockdown)


def _missing_compilers(module: Any) -> list[str]:
    """A module's build calls the compiler that built the kernel, which Ubuntu's HWE headers do not bring."""
    config = _read(Path(f"/boot/config-{module.params['kernel'] or platform.release()}"))
    named = re.findall(r'^CONFIG_CC_VERSION_TEXT="\S*\b(gcc-\d+) ', config, re.MULTILINE)
    return [each for each in named if not module.get_bin_path(each)]


def _on_disk(module: Any, driver: str, field: str) -> str:
    return str(module.run_command([module.get_bin_path("modinfo", required=True), "-F", field, driver])[1].strip())


def _reasons_to_reboot(module: Any, sysfs: Path, driver: str) -> list[str]:
    for field in ("version", "srcversion") if (sysfs / "module" / driver).is_dir() else ():
        loaded, installed = _read(sysfs / "module" / driver / field), _on_disk(module, driver, field)
        if installed and loaded != installed:
            return [f"{driver} {loaded or 'of the kernel'} is loaded but {installed} is installed"]
    return []


def main() -> None:
    options = {"sysfs": {"type": "path", "default": "/sys"}, "require_gpu_driver": {}, "kernel": {}}
    module = AnsibleModule(argument_spec=options, supports_check_mode=True)
    sysfs, required = Path(module.params["sysfs"]), module.params["require_gpu_driver"]
    if required and (built := _on_disk(module, "nvidia", "version")) != required:
        module.fail_json(
            msg=f"The running kernel has {f'the nvidia module {built}' if built else 'no nvidia module'}, "
            f"not {required}. Run `dkms autoinstall` on the node to see why it was not built."
        )
    nouveau = ["nouveau is loaded"] if (sysfs / "module/nouveau").is_dir() else []
    module.exit_json(
        gpus=_pci_devices(sysfs, *_NVIDIA_GPU),
        adapters=_pci_devices(sysfs, *_INFINIBAND_ADAPTER),
        secure_boot=_secure_boot_is_on(sysfs),
        has_run_file_driver=Path("/usr/bin/nvidia-uninstall").exists(),
        has_ofed=bool(module.get_bin_path("ofed_info")),
        missing_compilers=_missing_compilers(module),
        reboot_for={
            "gpus": nouveau + _reasons_to_reboot(module, sysfs, "nvidia"),
            "adapters": _reasons_to_reboot(module, sysfs, "mlx5_core"),
        },
    )


if __name__ == "__main__":
    main()
