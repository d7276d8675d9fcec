"""Builds signed apt repositories of stand-ins, with the vendors' package names and shapes of dependency.

Each has a newer version than the roles ask for, so that only a pin which works gives the right one.
"""

import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

_ROOT = Path("/srv/repositories")
_KERNEL = platform.release().lower()
_RELEASE = platform.freedesktop_os_release()["VERSION_CODENAME"]
_SCRIPT = "#!/bin/sh\nset -e\nPATH=/usr/local/sbin:$PATH\n"
_NEW_KEY = "gpg --batch --passphrase '' --quick-generate-key"


def _shell(command: str, folder: Path | str) -> None:
    subprocess.run(command, shell=True, cwd=folder, check=True)


def _package(
    repository: str, name: str, version: str, files: dict[str, str] | None = None, then: str = "", **fields: str
) -> None:
    head = {"Package": name, "Version": version, "Architecture": "all", "Maintainer": "none", "Description": "stand-in"}
    control = "".join(f"{key}: {value}\n" for key, value in (head | fields).items())
    contents = {"DEBIAN/control": control, "DEBIAN/postinst": f"{_SCRIPT}{then}\n"} | (files or {})
    (_ROOT / repository).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        for place, text in contents.items():
            path = Path(folder, place)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755 if text.startswith("#!") else 0o644)
        _shell(f"dpkg-deb --build -Znone . {_ROOT / repository} >/dev/null", folder)


def _program(name: str, version: str = "") -> dict[str, str]:
    return {f"usr/bin/{name}": Path("/stand-in/packaged", name).read_text().replace("@VERSION@", version)}


def _unit(name: str, *service: str) -> dict[str, str]:
    text = "\n".join(["[Service]", *service, "[Install]", "WantedBy=multi-user.target", ""])
    return {f"usr/lib/systemd/system/{name}.service": text}


def _driver(number: str) -> None:
    version, pinning = f"{number}-1ubuntu1", "nvidia-driver-pinning"
    pin = {
        "etc/apt/preferences.d/nvidia-driver-pin": f"Package: *nvidia*\nPin: version {number}*\nPin-Priority: 1000\n"
    }
    _package("cuda", f"{pinning}-{number}", version, pin, Provides=pinning, Conflicts=pinning, Replaces=pinning)
    branch = number.partition(".")[0]

    def of_the_branch(stem: str, name: str, files: dict[str, str] | None = None, then: str = "", **more: str) -> None:
        """A node has the packages of one branch only."""
        _package("cuda", name, version, files, then, Provides=stem, Conflicts=stem, Replaces=stem, **more)

    _package("cuda", "nvidia-open", version, Depends=f"nvidia-driver-{branch}-open (>= {number})")
    parts = f"nvidia-dkms-{branch}-open (= {version}), nvidia-utils-{branch} (= {version})"
    of_the_branch(
        "nvidia-driver-any", f"nvidia-driver-{branch}-open", Depends=f"{parts}, nvidia-persistenced (>= {number})"
    )
    source = {f"usr/src/nvidia-{number}/dkms.conf": ""}
    of_the_branch("nvidia-dkms-kernel", f"nvidia-dkms-{branch}-open", source, f"dkms install nvidia/{number}")
    of_the_branch("nvidia-utils", f"nvidia-utils-{branch}", _program("nvidia-smi", number))
    _package("cuda", "nvidia-persistenced", version, _program("nvidia-persistenced"))
    # As in NVIDIA's repository, nothing ties it to the driver's version.
    unit = _unit("nvidia-fabricmanager", "Type=forking", "ExecStart=/usr/bin/nv-fabricmanager")
    # An upgrade restarts it, as Debian's packaging tools have it.
    restart = "systemctl daemon-reload; systemctl try-restart nvidia-fabricmanager || true"
    name = "nvidia-fabricmanager" if int(branch) >= 580 else f"nvidia-fabricmanager-{branch}"
    of_the_branch("nvidia-fabricmanager", name, _program("nv-fabricmanager", number) | unit, restart)


def _dcgm(version: str) -> None:
    stem = "datacenter-gpu-manager-4"
    _package("cuda", f"{stem}-core", version, _unit("nvidia-dcgm", "ExecStart=/bin/sleep infinity"))
    for part in ("cuda12", "cuda13", "proprietary", "proprietary-cuda12", "proprietary-cuda13"):
        _package("cuda", f"{stem}-{part}", version, Depends=f"{stem}-core (= {version})")


def _toolkit(version: str) -> None:
    _package("toolkit", "libnvidia-container1", version)
    _package("toolkit", "libnvidia-container-tools", version, Depends=f"libnvidia-container1 (>= {version})")
    _package("toolkit", "nvidia-container-toolkit-base", version, _program("nvidia-container-runtime"))
    parts = f"nvidia-container-toolkit-base (= {version}), libnvidia-container-tools (>= {version})"
    _package("toolkit", "nvidia-container-toolkit", version, _program("nvidia-container-runtime-hook"), Depends=parts)


def _docker(engine: str, containerd: str) -> None:
    """The distribution's real engine does the work."""
    start = "systemctl unmask docker docker.socket; systemctl enable docker; systemctl restart docker"
    _package("docker", "docker-ce", f"5:{engine}-1~{_RELEASE}", then=start, Depends="containerd.io, docker-ce-cli")
    _package("docker", "docker-ce-cli", f"5:{engine}-1~{_RELEASE}")
    _package("docker", "containerd.io", f"{containerd}-1~{_RELEASE}")


def _doca(repository: str, version: str, ofed: str) -> None:
    """Each version has a repository of its own."""
    source, build = {f"usr/src/mlnx-ofed-kernel-{ofed}/dkms.conf": ""}, f"dkms install mlnx-ofed-kernel/{ofed}"
    _package(repository, "mlnx-ofed-kernel-dkms", ofed, source, build, Depends="dkms")
    _package(repository, "dkms", "3.2.1")
    tools = _unit("openibd", "Type=oneshot", "RemainAfterExit=yes", "ExecStart=/bin/true")
    _package(
        repository, "mlnx-ofed-kernel-utils", ofed, tools | {"usr/bin/ofed_info": f"#!/bin/sh\necho OFED-{ofed}\n"}
    )
    _package(
        repository, "doca-ofed", version, Depends=f"mlnx-ofed-kernel-dkms (= {ofed}), mlnx-ofed-kernel-utils (= {ofed})"
    )


def _kernel(release: str, *modules: str) -> None:
    """Its image makes it the default at once, and its headers have the modules built."""
    own = {f"var/lib/stand-in/kernels/{release}/{each}/srcversion": "INBOX\n" for each in modules}
    boot = {
        f"boot/vmlinuz-{release}": "",
        f"boot/config-{release}": Path(f"/boot/config-{platform.release()}").read_text(),
    }
    image = f"touch /boot/vmlinuz-{release} /boot/initrd.img-{release}; update-grub"
    _package("system", f"linux-image-{release}", "1", boot | own | {"DEBIAN/postrm": f"{_SCRIPT}update-grub\n"}, image)
    headers = {f"usr/src/linux-headers-{release}": ""}
    _package("system", f"linux-headers-{release}", "1", headers, f"dkms autoinstall -k {release}")
    for each in ("modules", "modules-extra"):
        _package("system", f"linux-{each}-{release}", "1")


def _system() -> None:
    # The GPU driver does not build for the second.
    _kernel("6.8.0-90-generic", "mlx5_core", "zfs")
    _kernel("6.8.0-91-generic", "mlx5_core", "zfs")
    _kernel("6.8.0-92-generic", "mlx5_core")
    _package("system", f"linux-headers-{_KERNEL}", "1", {f"usr/src/linux-headers-{_KERNEL}": ""})
    _package("system", f"linux-modules-extra-{_KERNEL}", "1")
    _package("system", "linux-generic", "1")
    _package("system", "dkms", "2.8.7")
    _package("system", "gcc-12", "12.3.0", {"usr/bin/gcc-12": "#!/bin/sh\n"})
    _package("system", "docker.io", "99", Conflicts="docker-ce")
    unit = _unit("stand-in-zfs", "Type=forking", "ExecStart=/stand-in/packaged/start-zfs-fuse", "TimeoutStopSec=3")
    version = {"jammy": "2.1.5-1", "noble": "2.2.2-1"}.get(_RELEASE, "2.1.11-1")
    _package("system", "zfsutils-linux", version, unit, then="systemctl enable --now stand-in-zfs")


def _index(repository: str, key_file: str, suite: str = ".") -> None:
    lists = "." if suite == "." else f"{suite}/stable/binary-$(dpkg --print-architecture)"
    _shell(
        f"mkdir -p {lists} && apt-ftparchive packages . >{lists}/Packages && gpg --export --armor >{key_file} && "
        f"apt-ftparchive -o APT::FTPArchive::Release::Codename={Path(suite).name or '.'} release {suite} >/tmp/Release "
        f"&& gpg --clearsign --output {suite}/InRelease /tmp/Release",
        _ROOT / repository,
    )


def main() -> None:
    for number in ("570.172.08", "580.105.08", "580.126.16", "580.126.20"):
        _driver(number)
    for dcgm, toolkit in (("1:4.5.2-1", "1.18.2-1"), ("1:4.6.0-1", "1.19.0-1")):
        _dcgm(dcgm)
        _toolkit(toolkit)
    _docker("28.5.2", "1.7.29")
    _docker("29.2.1", "2.2.1")
    _doca("doca", "3.2.1-044000", "25.10.1")
    _doca("doca-3.2.2", "3.2.2-035000", "25.10.2")
    _system()
    _package("security", "gcc-12", "12.3.0+security1", {"usr/bin/gcc-12": "#!/bin/sh\n"})
    _package("security", "linux-generic", "2")
    _shell("apt-ftparchive packages . >Packages", _ROOT / "system")
    os.environ["GNUPGHOME"] = tempfile.mkdtemp()
    _shell(f"{_NEW_KEY} stand-in ed25519 sign never", _ROOT)
    for repository, key_file in (("cuda", "3bf863cc.pub"), ("toolkit", "gpgkey"), ("doca", "GPG-KEY-Mellanox.pub")):
        _index(repository, key_file)
    _index("doca-3.2.2", "GPG-KEY-Mellanox.pub")
    _index("docker", "gpg", f"dists/{_RELEASE}")
    _index("security", "gpg", f"dists/{_RELEASE}-security")
    _shell(f"{_NEW_KEY} another ed25519 sign never && gpg --export --armor another >another.asc", _ROOT)
    _shell("gpgconf --kill all", _ROOT)
    shutil.rmtree(os.environ["GNUPGHOME"], ignore_errors=True)


if __name__ == "__main__":
    main()
