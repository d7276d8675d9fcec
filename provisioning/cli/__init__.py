"""The command line. Workflows are imported inside commands, which keeps `--help` fast."""
