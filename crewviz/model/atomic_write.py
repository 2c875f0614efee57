"""Writing a file so that a reader finds the old one or the new one, never a part."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
from functools import partial
from pathlib import Path


def write_atomically(path: Path, content: bytes, *, is_private: bool = False) -> None:
    """Replace `path`, or the file that it links to. Raises `OSError`.

    It keeps its permissions, unless it `is_private`: only its owner can read it then.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "It is a folder or a device, not a file", str(path))
    draft = target.with_name(f".crewviz-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if is_private else 0o666)) as file:
            if target.exists() and not is_private:
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
