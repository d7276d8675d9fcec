"""Judges what a node shows. With no profile, a rule finds only what the reading itself proves."""
