"""The ways in which reaching a node fails."""


class SshError(Exception):
    pass


class Unreachable(SshError):
    pass


class KeyRefused(SshError):
    pass


class HostKeyChanged(SshError):
    pass
