"""Builds the modules that depend on the kernel or on OFED, and checks those of a kernel that is not running yet."""

import re
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.reports import deferred

DOCUMENTATION = """
module: kernel_modules
short_description: Build the GPU driver after OFED, and check another kernel's modules against the running one's
options:
  kernel: {description: By default the running one.}
  gpu_driver: {description: Its version. By default the one that the running kernel has.}
  sysfs: {description: Where the kernel shows its loaded modules., type: path, default: /sys}
  defer: {description: Report a build that is needed in place of doing it., type: bool, default: false}
"""

_NEEDED = ("zfs", "mlx5_core", "mlx5_ib", "nvidia", "nvidia_uvm", "nvidia_peermem")


class Kernel:
    def __init__(self, module: Any, release: str) -> None:
        self._module, self.release = module, release

    def run(self, *command: str) -> tuple[str, str]:
        status, out, err = self._module.run_command(
            [self._module.get_bin_path(command[0], required=True), *command[1:]]
        )
        if status:
            self._module.fail_json(msg=f"`{' '.join(command)}` failed: {(out + err).strip()[-2000:]}")
        return out, err

    def field(self, name: str, field: str) -> str:
        """Empty if it has no such module."""
        command = [self._module.get_bin_path("modinfo", required=True), "-k", self.release, "-F", field, name]
        status, out, _ = self._module.run_command(command)
        return "" if status else str(out.strip())

    def installed_at(self, name: str) -> int:
        path = Path(self.field(name, "filename"))
        return path.stat().st_ctime_ns if path.is_file() else 0

    def is_peermem_stale(self) -> bool:
        """It is part of the GPU driver, and fits only the OFED that was there when that was built."""
        return self.installed_at("nvidia") < self.installed_at("mlx5_core")

    def runs_peermem(self, sysfs: Path) -> bool:
        """Against the OFED that the next boot will load too."""
        loaded = sysfs / "module/mlx5_core/srcversion"
        is_current = loaded.exists() and loaded.read_text().strip() == self.field("mlx5_core", "srcversion")
        return is_current and (sysfs / "module/nvidia_peermem").is_dir()

    def rebuild(self, source: Path, version: str) -> None:
        name = f"{source.name.removesuffix(f'-{version}')}/{version}"
        # It fails if a run that broke off has removed it already. The install adds it again from its source.
        self._module.run_command([self._module.get_bin_path("dkms", required=True), "remove", name, "-k", self.release])
        self.run("dkms", "install", name, "-k", self.release)

    def problems_beside(self, running: "Kernel", *, has_ofed: bool) -> list[str]:
        """No module can be loaded for a kernel that is not running. This is what the loader would look at."""
        problems, needed = [], [each for each in _NEEDED if running.field(each, "filename")]
        for name in needed:
            ours, theirs = (each.field(name, "version") for each in (self, running))
            if self.field(name, "vermagic").split()[:1] != [self.release]:
                problems.append(f"it has no module {name}")
            elif ours != theirs and (name.startswith("nvidia") or (has_ofed and name.startswith("mlx5"))):
                problems.append(f"its {name} is {ours or 'the one that came with it'}, not {theirs}")
        # Debian's System.map is empty.
        exported = f"--symvers=/lib/modules/{self.release}/build/Module.symvers"
        _, said = self.run("depmod", "--dry-run", "--errsyms", exported, self.release)
        for name, symbol in re.findall(r"([\w-]+)\.ko\S* needs unknown symbol (\S+)", said):
            problems += [f"its {name} needs the unknown symbol {symbol}"] if name.replace("-", "_") in needed else []
        return problems


def main() -> None:
    options = {"kernel": {}, "gpu_driver": {}, "sysfs": {"type": "path", "default": "/sys"}}
    module = AnsibleModule(options | {"defer": {"type": "bool", "default": False}}, supports_check_mode=True)
    running = Kernel(module, module.run_command(["uname", "-r"], check_rc=True)[1].strip())
    kernel, has_ofed = (
        Kernel(module, module.params["kernel"] or running.release),
        bool(module.get_bin_path("ofed_info")),
    )
    is_new, done = kernel.release != running.release, []
    if is_new and module.get_bin_path("dkms") and not module.check_mode:
        kernel.run("dkms", "autoinstall", "-k", kernel.release)
        done.append("build the modules")
    version = module.params["gpu_driver"] or running.field("nvidia", "version")
    sources = [each.parent for each in Path("/usr/src").glob(f"nvidia*-{version}/dkms.conf")] if version else []
    is_lost = not kernel.field("nvidia", "filename")
    is_proven = not is_new and kernel.runs_peermem(Path(module.params["sysfs"]))
    if sources and (is_lost or (has_ofed and kernel.is_peermem_stale() and not is_proven)):
        if module.params["defer"]:
            module.exit_json(changed=False, **deferred(module, "build the GPU driver again, for nvidia_peermem"))
        if not module.check_mode:
            kernel.rebuild(sources[0], version)
        done.append("build the GPU driver again")
    if is_new and not module.check_mode and (problems := kernel.problems_beside(running, has_ofed=has_ofed)):
        module.fail_json(msg=f"The node is not booted into {kernel.release}: {'; '.join(problems[:8])}.")
    module.exit_json(changed=bool(done), done=done, deferred=False)


if __name__ == "__main__":
    main()
