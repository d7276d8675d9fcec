"""Writes a registry's files: busybox, and a stand-in for the DCGM exporter under its real name."""

import gzip
import hashlib
import io
import json
import platform
import tarfile
from pathlib import Path

_REGISTRY = Path("/srv/repositories/v2")
_TYPE = "application/vnd.docker"
_ARCHITECTURE = "arm64" if platform.machine() == "aarch64" else "amd64"


def _digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _layer() -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add("/bin/busybox", "busybox")
        archive.add("/stand-in/packaged/dcgm-exporter", "dcgm-exporter")
    return packed.getvalue()


def _publish(name: str, tag: str, entrypoint: list[str]) -> None:
    def store(kind: str, file: str, data: bytes) -> None:
        (_REGISTRY / name / kind).mkdir(parents=True, exist_ok=True)
        (_REGISTRY / name / kind / file).write_bytes(data)

    def blob(media_type: str, data: bytes) -> dict[str, object]:
        store("blobs", _digest(data), data)
        return {"mediaType": f"{_TYPE}.{media_type}", "size": len(data), "digest": _digest(data)}

    layer = _layer()
    root = {"type": "layers", "diff_ids": [_digest(layer)]}
    config = {"os": "linux", "architecture": _ARCHITECTURE, "config": {"Entrypoint": entrypoint}, "rootfs": root}
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{_TYPE}.distribution.manifest.v2+json",
        "config": blob("container.image.v1+json", json.dumps(config).encode()),
        "layers": [blob("image.rootfs.diff.tar.gzip", gzip.compress(layer))],
    }
    text = json.dumps(manifest).encode()
    for reference in (tag, _digest(text)):
        store("manifests", reference, text)


if __name__ == "__main__":
    _publish("library/busybox", "latest", ["/busybox"])
    _publish("nvidia/k8s/dcgm-exporter", "4.5.3-4.8.2-distroless", ["/busybox", "sh", "/dcgm-exporter"])
