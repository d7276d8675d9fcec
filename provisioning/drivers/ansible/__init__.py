"""Runs a playbook on a batch of hosts through ansible-runner, here or on a relay, and tells what happened to each."""
