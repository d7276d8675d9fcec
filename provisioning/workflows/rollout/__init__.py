"""Rolls firmware or BIOS values out in waves."""
