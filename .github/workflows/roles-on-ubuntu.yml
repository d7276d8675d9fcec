---
name: Roles on Ubuntu
"on":
  push: {branches: [main]}
  pull_request:

permissions: {contents: read}

jobs:
  molecule:
    name: Ubuntu ${{ matrix.release }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {release: "22.04", image: ubuntu}
          - {release: "24.04", image: ubuntu-24.04}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: make dev
      - run: sudo tests/install-system-packages
      - name: Run every role's scenario
        run: sudo CI=true RACKCTL_IMAGE=${{ matrix.image }} .venv/bin/pytest --numprocesses 3 tests/test_roles.py
