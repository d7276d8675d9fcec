"""Simulated servers, iDRACs and MAAS. Shares no code with the product, so that it can judge it."""
