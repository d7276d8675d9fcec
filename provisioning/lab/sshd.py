"""An SSH server for each lab server whose system is up, on the address that MAAS gave it."""

import asyncio
import socket
from collections import defaultdict
from functools import partial
from pathlib import Path

import asyncssh

from provisioning.lab import ansible_modules, gpu_tools
from provisioning.lab.containers.backing import Backing
from provisioning.lab.errors import LabError
from provisioning.lab.server import Server, System
from provisioning.lab.shell import Shell

USER = "ubuntu"


class SshServers:
    def __init__(self, spare_address: str, rehearsed: Path | None, backing: Backing | None, uploads: Path) -> None:
        # Held for as long as the lab runs, so that no other lab is given the same port.
        self._reservation = socket.create_server((spare_address, 0))
        self.port: int = self._reservation.getsockname()[1]
        self._rehearsed, self._backing, self._uploads = rehearsed, backing, uploads
        self._listening: dict[str, asyncssh.SSHAcceptor] = {}
        self._by_address: dict[str, Server] = {}
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._changes: set[asyncio.Task[None]] = set()

    def follow(self, server: Server) -> None:
        """Starts or stops the server's sshd, to match its state."""
        task = asyncio.create_task(self._follow(server))
        self._changes.add(task)
        task.add_done_callback(self._changes.discard)

    async def settled(self) -> None:
        """Returns once each sshd matches its server's state."""
        await asyncio.gather(*self._changes)

    async def _follow(self, server: Server) -> None:
        async with self._turns[server.name]:
            if acceptor := self._listening.pop(server.name, None):
                acceptor.close()
                self._by_address = {at: each for at, each in self._by_address.items() if each is not server}
            if server.is_reachable and server.system and server.system.address:
                self._listening[server.name] = await self._listen(server, server.system, server.system.address)
                self._by_address[server.system.address] = server
            elif self._backing and not server.system_is_up:
                await asyncio.to_thread(self._backing.halt, server.name)

    async def _listen(self, server: Server, system: System, address: str) -> asyncssh.SSHAcceptor:
        async def answer(process: asyncssh.SSHServerProcess[str]) -> None:
            if (process.command or "").startswith("/bin/sh -c "):
                await ansible_modules.answer(process, server, system, self._uploads)
                return
            if process.command != "sh -s":
                process.stderr.write(
                    "This is a simulated node, which runs no command. Start the lab with --containers.\n"
                )
                process.exit(1)
                return
            server.catch_up()
            container = self._backing.container(server.name) if self._backing else None
            shell, script = (
                Shell(server, system, self._rehearsed, container, self._by_address),
                await process.stdin.read(),
            )
            if "nvidia-bug-report.sh" in script:
                status, report = gpu_tools.bug_report(server, safe_mode="--safe-mode" in script)
                process.channel.set_encoding("latin-1")
                process.stdout.write(report.decode("latin-1"))
                process.exit(status)
                return
            process.stdout.write(await asyncio.to_thread(shell.run, script) if container else shell.run(script))
            process.exit(0)

        class OnlyTheDefaultUser(asyncssh.SSHServer):
            def public_key_auth_supported(self) -> bool:
                return True

            def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
                offered = key.export_public_key().decode().split()[:2]
                return username == USER and any(each.split()[:2] == offered for each in system.authorized_keys)

        if not isinstance(system.host_key, asyncssh.SSHKey):
            system.host_key = asyncssh.generate_private_key("ssh-ed25519")
        if self._backing:
            try:
                await asyncio.to_thread(self._backing.boot, server.name, system, address, system.host_key)
            except LabError as error:
                server.referee.record("lab", server.name, f"its container did not start: {error}")
        return await asyncssh.listen(
            address,
            self.port,
            server_factory=OnlyTheDefaultUser,
            server_host_keys=[system.host_key],
            process_factory=answer,
            sftp_factory=partial(asyncssh.SFTPServer, chroot=bytes(self._uploads)),
            gss_host=None,
            config=None,
        )

    def close(self) -> None:
        self._reservation.close()
        for acceptor in self._listening.values():
            acceptor.close()
