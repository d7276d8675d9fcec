"""Runs a list of named commands on a node, over one SSH connection and in one round trip."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import paramiko

from provisioning.drivers.request_log import logged
from provisioning.drivers.ssh.errors import HostKeyChanged, KeyRefused, Unreachable
from provisioning.drivers.ssh.script import GRACE_SECONDS, Script
from provisioning.model.errors import Cancelled, RackctlError
from provisioning.model.host import Answers, Output

# paramiko logs a traceback for each host that is still booting.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False
_LARGEST_OUTPUT = 16 * 2**20
_CANCEL_CHECK_SECONDS = 0.5
_DEFAULT_KEYS = ("id_ed25519", "id_ecdsa", "id_rsa")
_NETWORK_FAILURES = (OSError, EOFError, paramiko.SSHException)


class SshClient:
    def __init__(self, user: str, port: int, private_key: Path | None, timeout: float) -> None:
        self._user, self._port, self._timeout = user, port, timeout
        self._key_file = private_key
        files = [private_key] if private_key else [Path.home() / ".ssh" / name for name in _DEFAULT_KEYS]
        self._file_keys = [key for key in map(_load_key, files) if key]

    def public_keys(self) -> frozenset[str]:
        with self._keys() as keys:
            if not keys:
                tried = (
                    f"{self._key_file} is not a private key without a passphrase"
                    if self._key_file
                    else "None is in ~/.ssh"
                )
                raise RackctlError(
                    f"There is no SSH key to log in to nodes with. {tried}, and the SSH agent holds none. "
                    "Set ssh.private_key in site.yml, or add the key with ssh-add."
                )
            return frozenset(map(_spelled, keys))

    @contextmanager
    def _keys(self) -> Iterator[list[paramiko.PKey]]:
        if self._key_file and self._file_keys:
            yield self._file_keys
            return
        agent = paramiko.Agent()
        try:
            yield [*agent.get_keys(), *self._file_keys]
        finally:
            agent.close()

    def presented_key(self, address: str) -> str:
        with logged(f"SSH {address} host key"), self._connected(address) as transport:
            return _spelled(transport.get_remote_server_key())

    def run(
        self,
        address: str,
        pinned_key: str | None,
        commands: Mapping[str, str],
        seconds: float | None = None,
        cancel: threading.Event | None = None,
    ) -> Answers:
        """The commands run side by side, each with its own deadline."""
        seconds = seconds or self._timeout
        script = Script(commands, seconds)
        with logged(f"SSH {address} {', '.join(commands)}") as outcome, self._connected(address) as transport:
            host_key, channel = self._shell(transport, address, pinned_key)
            sent_at = time.time()
            channel.sendall(script.text.encode())
            channel.shutdown_write()
            received = _read_all(channel, time.monotonic() + seconds + GRACE_SECONDS, cancel)
            answers = Answers(host_key, script.outputs(received), sent_at, time.time())
            outcome.answered(_statuses(commands, answers))
        return answers

    def fetch(
        self,
        address: str,
        pinned_key: str,
        script: str,
        write: Callable[[bytes], object],
        seconds: float,
        cancel: threading.Event,
    ) -> Output:
        """Writes the bytes that the script prints as they arrive. Returns its status and its standard error."""
        with logged(f"SSH {address} a file") as outcome, self._connected(address) as transport:
            _, channel = self._shell(transport, address, pinned_key)
            channel.sendall(script.encode())
            channel.shutdown_write()
            deadline = time.monotonic() + seconds
            for chunk in _chunks(channel, deadline, cancel):
                write(chunk)
            if not channel.status_event.wait(max(deadline - time.monotonic(), 0)) or channel.exit_status < 0:
                raise Unreachable(f"SSH to {address} broke off, or had not finished after {seconds:g} s")
            said = channel.recv_stderr(2**16) if channel.recv_stderr_ready() else b""
            outcome.answered(channel.exit_status)
            return Output(channel.exit_status, said.decode(errors="replace"))

    def _shell(
        self, transport: paramiko.Transport, address: str, pinned_key: str | None
    ) -> tuple[str, paramiko.Channel]:
        """Returns the host key, and a shell that waits for its script."""
        host_key = _spelled(transport.get_remote_server_key())
        if pinned_key is not None and host_key != pinned_key:
            raise HostKeyChanged(f"{address} shows the host key {host_key}, but {pinned_key} is pinned")
        self._authenticate(transport, address)
        channel = transport.open_session(timeout=self._timeout)
        channel.exec_command("sh -s")
        return host_key, channel

    @contextmanager
    def _connected(self, address: str) -> Iterator[paramiko.Transport]:
        try:
            with (
                socket.create_connection((address, self._port), min(self._timeout, 10)) as sock,
                paramiko.Transport(sock) as transport,
            ):
                # Otherwise each small packet of the handshake waits for the last one's acknowledgement.
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                transport.banner_timeout = transport.auth_timeout = self._timeout
                transport.start_client(timeout=self._timeout)
                yield transport
        except _NETWORK_FAILURES as error:
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            raise Unreachable(f"SSH to {address} port {self._port}: {reason}") from None

    def _authenticate(self, transport: paramiko.Transport, address: str) -> None:
        with self._keys() as keys:
            for key in keys:
                with suppress(paramiko.AuthenticationException):
                    transport.auth_publickey(self._user, key)
                    return
        raise KeyRefused(f"{address} accepts none of our SSH keys for the user {self._user}")


def _statuses(asked: Iterable[str], answers: Answers) -> str:
    """Not what they printed, which can be a whole log of the node."""
    statuses = {name: answers.outputs[name].status if name in answers.outputs else "no answer" for name in asked}
    return ", ".join(f"{name} {status}" for name, status in statuses.items() if status) or "0"


def _load_key(path: Path) -> paramiko.PKey | None:
    try:
        return paramiko.PKey.from_path(path)
    except (OSError, TypeError, ValueError, paramiko.SSHException, paramiko.pkey.UnknownKeyType):
        return None


def _spelled(key: paramiko.PKey) -> str:
    return f"{key.get_name()} {key.get_base64()}"


def _chunks(channel: paramiko.Channel, deadline: float, cancel: threading.Event | None) -> Iterator[bytes]:
    channel.settimeout(_CANCEL_CHECK_SECONDS)
    while time.monotonic() < deadline:
        if cancel and cancel.is_set():
            raise Cancelled
        try:
            chunk = channel.recv(2**20)
        except TimeoutError:
            continue
        if not chunk:
            return
        yield chunk


def _read_all(channel: paramiko.Channel, deadline: float, cancel: threading.Event | None) -> str:
    received = bytearray()
    for chunk in _chunks(channel, deadline, cancel):
        received += chunk
        if len(received) >= _LARGEST_OUTPUT:
            break
    return received.decode(errors="replace")
