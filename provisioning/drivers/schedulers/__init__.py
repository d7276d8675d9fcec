"""Drains nodes, asks whether they run jobs, and resumes them."""
