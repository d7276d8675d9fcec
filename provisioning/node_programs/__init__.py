"""Programs that a node runs with its own Python, which may be as old as 3.8. They import nothing of ours."""
