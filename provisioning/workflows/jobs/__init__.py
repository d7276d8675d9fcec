"""Training jobs: why one failed, what it is doing now, and how fast it is."""
