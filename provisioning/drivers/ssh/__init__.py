"""Installed nodes over SSH."""
