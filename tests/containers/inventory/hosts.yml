---
# Molecule adds the hosts. This folder adds their variables.
all: {hosts: {}}
