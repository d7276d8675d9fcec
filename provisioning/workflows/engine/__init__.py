"""Walks nodes through lists of steps, each node on its own."""
