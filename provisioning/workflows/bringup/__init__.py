"""The steps of `up`."""
