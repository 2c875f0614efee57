"""The folder that a site goes in. Only files of an earlier site are ever written over."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from crewviz.model.atomic_write import write_atomically
from crewviz.model.errors import InputError
from crewviz.model.run_file import refuse_to_replace_a_run

_OUR_MARK = b'<meta name="generator" content="crewviz site">'


def check_folder(folder: Path, pages: Iterable[str]) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file. Give -o a folder, such as site.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"The folder {nearest} cannot be written to. Give -o another.")
    for page in (folder / name for name in pages):
        if page.exists() and not (page.is_file() and _OUR_MARK in page.read_bytes()[:1000]):
            raise InputError(
                f"The site would replace {page}, which it did not write. Move it, or give -o another folder."
            )


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        refuse_to_replace_a_run(folder / name)
        write_atomically(folder / name, content)
