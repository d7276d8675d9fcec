"""The MAAS 2.0 API."""
