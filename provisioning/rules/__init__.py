"""Pure functions: facts in, findings and plans out."""
