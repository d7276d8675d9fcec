"""Brings one server's firmware, BIOS, port modes and mirror to a target. `up` and the rollouts share it."""
