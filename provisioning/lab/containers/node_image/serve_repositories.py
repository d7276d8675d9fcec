"""Serves the stand-in repositories and registry on the container's own loopback, and logs each request."""

import hashlib
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(SimpleHTTPRequestHandler):
    def guess_type(self, path: object) -> str:
        is_manifest = "/manifests/" in self.path
        return "application/vnd.docker.distribution.manifest.v2+json" if is_manifest else "application/octet-stream"

    def end_headers(self) -> None:
        file = Path(self.translate_path(self.path))
        if self.path.startswith("/v2/") and file.is_file():
            self.send_header("Docker-Content-Digest", f"sha256:{hashlib.sha256(file.read_bytes()).hexdigest()}")
        super().end_headers()


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 8099), partial(Handler, directory="/srv/repositories"))
    subprocess.run(["systemd-notify", "--ready"], check=True)
    server.serve_forever()
