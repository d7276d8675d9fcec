"""The lab's error."""


class LabError(Exception):
    """The lab cannot do what was asked. The message names the cause and the next step."""
