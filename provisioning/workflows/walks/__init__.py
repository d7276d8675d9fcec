"""The kinds of walk that commands are built from: under a lease, driving a BMC, and on an installed system."""
