"""Packs the running crewviz as a wheel, so that a site's reader can install it from the site."""

from __future__ import annotations

import base64
import hashlib
import io
import zipfile
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

import crewviz
from crewviz.course.site.notebooks import notebook_bytes, read_notebook

_INSTALLED = distribution("crewviz")
_INFO = f"crewviz-{_INSTALLED.version}.dist-info"
_ABOUT = "Wheel-Version: 1.0\nGenerator: crewviz site\nRoot-Is-Purelib: true\nTag: py3-none-any\n"

WHEEL = f"crewviz-{_INSTALLED.version}-py3-none-any.whl"


def wheel_bytes(lessons: Path) -> bytes:
    """Return a wheel of this crewviz, with the lessons in the folder `lessons`."""
    files = dict(_files(lessons))
    record = "".join(f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items())
    files[f"{_INFO}/RECORD"] = f"{record}{_INFO}/RECORD,,\n".encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def _files(lessons: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the path and content of each file of the wheel, apart from its list of files."""
    package = Path(crewviz.__file__).parent
    for file in sorted(package.rglob("*")):
        path = file.relative_to(package)
        is_hidden = any(part.startswith((".", "__pycache__")) for part in path.parts)
        if file.is_file() and not is_hidden and path.parts[0] != "notebooks":
            yield f"crewviz/{path.as_posix()}", file.read_bytes()
    # In a checkout, the lessons' folder and their outputs may hold the teacher's own work.
    for lesson in sorted(lessons.glob("[0-9][0-9]_*.ipynb")):
        yield f"crewviz/notebooks/{lesson.name}", notebook_bytes(read_notebook(lesson))
    for entry in _INSTALLED.files or ():
        if entry.parts[0] == _INFO and entry.parts[1] in ("METADATA", "entry_points.txt", "licenses"):
            yield entry.as_posix(), entry.read_binary()
    yield f"{_INFO}/WHEEL", _ABOUT.encode()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
