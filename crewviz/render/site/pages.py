"""Every file of the site, in memory."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Sequence
from importlib.resources import files

from crewviz.render.assets import asset, packed_plotly, script, styles, widget_script
from crewviz.render.site.lesson import Lesson
from crewviz.render.site.links import FILES
from crewviz.render.site.markup import fill, packed
from crewviz.render.site.outputs import part_html

FRONT_PAGE = "index.html"


def site_files(lessons: Sequence[Lesson], title: str | None, is_course: bool) -> Iterator[tuple[str, bytes]]:
    """The front page comes last, so that it never leads to a page that is not yet there."""
    yield from ((f"{FILES}/{name}", content) for name, content in _shared())
    site = {"site_title": title, "files": FILES, "is_course": is_course}
    for before, lesson, after in zip([None, *lessons], lessons, [*lessons[1:], None], strict=False):
        yield f"{lesson.name}.html", fill("lesson", lesson=lesson, before=before, after=after, **site).encode()
    hero = next((part_html(lesson.explorer) for lesson in lessons if lesson.explorer), None)
    yield FRONT_PAGE, fill("index", lessons=lessons, hero=hero, **site).encode()


def _shared() -> Iterator[tuple[str, bytes]]:
    modules = {
        "explorer": script("site_explorer"),
        "quiz": widget_script("quiz"),
        "chain": widget_script("chain"),
        "sums": asset("site_sums.js"),
    }
    for name, content in (("modules", packed(modules)), ("plotly", base64.b64encode(packed_plotly()).decode())):
        yield f"{name}.js", asset("site_packed.js").replace("CONTENT", content).encode()
    yield "site.js", "\n".join(map(asset, ("site_reading.js", "site_parts.js"))).encode()
    yield "site.css", "\n".join((styles(), *map(asset, ("quiz.css", "site.css", "site_lesson.css")))).encode()
    yield "icon.svg", asset("site_icon.svg").encode()
    yield from ((f"fonts/{font.name}", font.read_bytes()) for font in (files("crewviz.frontend") / "fonts").iterdir())
