"""Work on nodes that are installed: the steps that `up`, `configure` and `adopt` share, and those two commands."""
