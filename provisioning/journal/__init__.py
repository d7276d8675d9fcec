"""What rackctl remembers between runs."""
