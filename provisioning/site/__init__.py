"""Readers of the files that a site's people write."""
