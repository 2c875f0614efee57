"""Builds the site's files and writes them to a folder. Only the files of an earlier site are ever replaced."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from crewviz.course.site.lesson import Lesson
from crewviz.course.site.links import FILES
from crewviz.course.site.markup import fill, pack, packed_script
from crewviz.course.site.outputs import part_html
from crewviz.course.site.wheel import WHEEL
from crewviz.model.atomic_write import write_atomically
from crewviz.model.errors import InputError
from crewviz.model.run_file import refuse_to_replace_a_run
from crewviz.render.assets import asset, packed_plotly, script, styles, widget_script

FRONT_PAGE = "index.html"
_MODULE_SYNTAX = re.compile(r"^(export |import .*;$)", re.MULTILINE)
_GENERATOR_TAG = b'<meta name="generator" content="crewviz site">'


def site_files(lessons: Sequence[Lesson], title: str | None, is_course: bool) -> Iterator[tuple[str, bytes]]:
    """Yield the path and content of each page, script, style sheet and font of the site.

    The front page comes last, so that it never links to a page that is not yet written.
    """
    yield from ((f"{FILES}/{name}", content) for name, content in _shared_files())
    site = {"site_title": title, "files": FILES, "is_course": is_course}
    for before, lesson, after in zip([None, *lessons], lessons, [*lessons[1:], None], strict=False):
        yield f"{lesson.name}.html", fill("lesson", lesson=lesson, before=before, after=after, **site).encode()
    hero = next((part_html(lesson.explorer) for lesson in lessons if lesson.explorer), None)
    exercise = next(filter(None, (lesson.front_page for lesson in lessons)), None)
    yield FRONT_PAGE, fill("index", lessons=lessons, exercise=exercise, hero=hero, wheel=WHEEL, **site).encode()


def _shared_files() -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of the scripts, styles, icon and fonts that all pages use."""
    modules = {
        "explorer": script("site_explorer"),
        "quiz": widget_script("quiz"),
        "chain": widget_script("chain"),
        "sums": asset("site_sums.js"),
    }
    for name, content in (("modules", pack(modules)), ("plotly", base64.b64encode(packed_plotly()).decode())):
        yield f"{name}.js", packed_script(content)
    # A page that is read from a folder may not load a module, so these become one plain script.
    scripts = map(asset, ("elements.js", "site_reading.js", "site_parts.js", "site_choices.js"))
    yield "site.js", _MODULE_SYNTAX.sub("", "\n".join(scripts)).encode()
    sheets = map(asset, ("quiz.css", "site.css", "site_lesson.css", "site_choices.css"))
    yield "site.css", "\n".join((styles(), *sheets)).encode()
    yield "icon.svg", asset("site_icon.svg").encode()
    yield from ((f"fonts/{font.name}", font.read_bytes()) for font in (files("crewviz.frontend") / "fonts").iterdir())


def check_folder(folder: Path, pages: Iterable[str]) -> None:
    """Raise `InputError` if `folder` cannot be written, or if a page would replace a file that is not a site's."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file. Give -o a folder, such as site.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"The folder {nearest} cannot be written to. Give -o another.")
    for page in (folder / name for name in pages):
        if page.exists() and not (page.is_file() and _GENERATOR_TAG in page.read_bytes()[:1000]):
            raise InputError(
                f"The site would replace {page}, which it did not write. Move it, or give -o another folder."
            )


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write each file, atomically, at its path below `folder`."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        refuse_to_replace_a_run(folder / name)
        write_atomically(folder / name, content)
