"""The entry point of the Ansible modules that drive BMCs. They run on the controller, in rackctl's own Python."""
