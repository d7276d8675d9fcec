"""rackctl: from a rack sheet to verified GPU nodes."""
