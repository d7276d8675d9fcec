"""Proves that nodes are fit to train."""
