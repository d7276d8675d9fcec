"""The errors that end a command."""

from collections.abc import Iterable


class RackctlError(Exception):
    """A command cannot run. The message names the cause and the next step."""

    @classmethod
    def listing(cls, heading: str, problems: Iterable[str]) -> "RackctlError":
        return cls("\n".join([f"{heading}:", *(f"  - {problem}" for problem in problems)]))


class Cancelled(Exception):
    """The user interrupted the command while this call was waiting."""
