"""Keeps the fleet in service: takes broken nodes out, gets them repaired, and gives them back."""
