"""What the tools on a node print, parsed. None means that the output does not say."""
