"""Parsers of what tools print. Each takes any text, and raises nothing but ValueError, if it is not that tool's."""
