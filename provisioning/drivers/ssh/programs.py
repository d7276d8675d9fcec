"""Sends one of `node_programs` in the command itself, so that nothing is copied and a container needs no mount."""

import base64
import zlib
from functools import cache
from importlib.resources import files


@cache
def packed(name: str) -> str:
    """For `python -c`."""
    source = files("provisioning.node_programs").joinpath(name).read_bytes()
    text = base64.b64encode(zlib.compress(source)).decode()
    return f'import base64,zlib;exec(zlib.decompress(base64.b64decode("{text}")))'
