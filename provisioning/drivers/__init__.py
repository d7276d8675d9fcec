"""Clients of the outside world. They parse remote data once, and never print or exit."""
