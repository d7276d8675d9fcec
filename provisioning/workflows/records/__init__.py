"""Keeps the site's records in step with its servers."""
