# Each target does its own set-up. All that it needs beforehand is Python 3.11 or later, and make.
PYTHON ?= python3
UV := .tools/bin/uv
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: demo test lint bench install dev system-packages

demo: install
	.venv/bin/rackctl demo --site demo-site --nodes 20 --seed 2

test: dev system-packages lint
	.venv/bin/pytest --numprocesses 3 --dist worksteal

lint: dev
	.venv/bin/ruff check
	.venv/bin/ruff format --check --quiet
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo
	.venv/bin/ansible-lint </dev/null

bench: dev
	.venv/bin/python benchmarks/audit.py

install: $(UV)
	$(UV) sync --quiet --locked --inexact --no-dev

dev: $(UV)
	$(UV) sync --quiet --locked
	.venv/bin/python -m compileall -q provisioning

system-packages:
	@tests/install-system-packages

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
