"""Has a command run as another user. It is called in the command's own process, and so imports little."""

import os


def become(user, *groups):
    """With the umask that is hardest on a group."""
    os.setgroups(groups)
    os.setgid(user)
    os.setuid(user)
    os.umask(0o077)
