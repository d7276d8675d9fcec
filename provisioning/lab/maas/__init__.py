"""The lab's MAAS."""
