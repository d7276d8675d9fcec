"""The jobs that commands run: the only layer that joins site, journal, drivers and rules."""
