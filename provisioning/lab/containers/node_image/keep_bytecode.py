"""Keeps what Python compiles from zip files. Every Python in the image imports this as it starts.

Each task of Ansible's brings the same library in a new zip file, and compiling it takes longer than most tasks do.
"""

import _imp
import marshal
import os
import zipimport
from collections.abc import Callable
from contextlib import suppress
from types import CodeType

# Only root can write to it.
_FOLDER = "/var/lib/stand-in/bytecode"
_compile: Callable[[str, bytes], CodeType] = zipimport._compile_source  # type: ignore[attr-defined]


def _compile_once(path: str, source: bytes) -> CodeType:
    kept = f"{_FOLDER}/{_imp.source_hash(0, source).hex()}"
    with suppress(OSError), open(kept, "rb") as file:  # noqa: PTH123
        code: CodeType = marshal.loads(file.read())
        _imp._fix_co_filename(code, path)  # type: ignore[attr-defined]
        return code
    code = _compile(path, source)
    with suppress(OSError):
        with open(draft := f"{kept}.{os.getpid()}", "wb") as file:  # noqa: PTH123
            marshal.dump(code, file)
        os.replace(draft, kept)  # noqa: PTH105
    return code


zipimport._compile_source = _compile_once  # type: ignore[attr-defined]
