"""Real containers that stand in for installed nodes: for `demo --containers`, Molecule and the benchmarks."""
