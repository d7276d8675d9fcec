"""What `watch` makes of a pass: which nodes are really down, what each needs, and how many may be taken out."""
