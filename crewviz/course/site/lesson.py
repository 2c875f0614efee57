"""Turns a notebook that has run into a lesson: a title and blocks of HTML, folded after each prediction."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from bs4 import BeautifulSoup
from bs4.element import NavigableString, PageElement, Tag
from markupsafe import Markup
from nbformat import NotebookNode

from crewviz.course.site.choices import Outcome, check_cell, choices_of
from crewviz.course.site.exercise import build_exercise
from crewviz.course.site.links import Links
from crewviz.course.site.markup import fill, from_markdown, highlight_code
from crewviz.course.site.outputs import output_html, part_of

Kind = Literal["title", "heading", "predict", "question", "prose", "code", "quiz", "help"]

_HEADINGS = "h1, h2, h3, h4, h5, h6"


@dataclass(frozen=True, slots=True)
class Block:
    """One piece of a lesson's page, such as a heading, a paragraph, or a code cell with its outputs."""

    kind: Kind
    html: Markup
    text: str = ""


@dataclass(frozen=True, slots=True)
class Lesson:
    """The content of one notebook's page. `name` is the notebook's file name without its suffix."""

    name: str
    number: str
    title: str
    summary: str
    stages: list[list[Block]]
    """The reader opens each stage after the first, once they have made a prediction."""
    explorer: NotebookNode | None
    """The part for the notebook's first explorer, which the front page may show."""
    front_page: Markup | None
    """The first exercise that asks for the front page, as it is shown there."""


def build_lesson(
    notebook: NotebookNode, path: Path, links: Links, outcomes: Mapping[int, Mapping[str, Outcome]]
) -> Lesson:
    """Build a page's content from a notebook that has run, and collect the files that it needs in `links`."""
    blocks, front_page = [], None
    # An exercise shows its check's outputs itself.
    checks = [check_cell(notebook, index) for index in outcomes]
    for index, cell in enumerate(notebook.cells):
        if (choices := choices_of(cell, path)) and "remove-cell" not in cell.metadata.get("tags", ()):
            finish = partial(_finish_html, path=path, links=links, cell=cell)
            exercise = build_exercise(choices, outcomes[index], f"{path.stem}/{index}", finish)
            links.files |= exercise.files
            blocks.append(Block("code", exercise.html))
            front_page = front_page or exercise.front_page
        elif not any(cell is check for check in checks):
            blocks += _cell_blocks(cell, path, links)
    title = blocks.pop(0).text if blocks and blocks[0].kind == "title" else path.stem.replace("_", " ")
    numbered = re.fullmatch(r"(\d+)[. ]\s*(\D.*)", title, re.DOTALL)
    in_name = re.match(r"(\d{1,3})\D", path.name)
    parts = (part_of(output) for cell in notebook.cells if not help_kind(cell) for output in cell.get("outputs", ()))
    stages = _split_into_stages(blocks)
    opening = next((block.text for block in stages[0] if block.kind == "prose" and block.text), "")
    return Lesson(
        name=path.stem,
        number=str(int(number[1])) if (number := numbered or in_name) else "",
        title=numbered[2] if numbered else title,
        summary=re.sub(":$", ".", opening),
        stages=stages,
        explorer=next((part for part in parts if part and part["kind"] == "explorer"), None),
        front_page=front_page,
    )


def _split_into_stages(blocks: list[Block]) -> list[list[Block]]:
    """Split blocks into the stages that a reader opens in turn. Each stage but the last ends with a prediction.

    A question lasts until the next heading or code. A quiz is a way of asking the question, so it stays in that stage.
    """
    stages: list[list[Block]] = [[]]
    closers: tuple[Kind, ...] = ()
    for block in blocks:
        if block.kind in closers:
            stages.append([])
            closers = ()
        if block.kind == "question":
            closers = ("title", "heading", "code")
        elif block.kind == "predict":
            closers = ("title", "heading")
        stages[-1].append(block)
    return stages


def _cell_blocks(cell: NotebookNode, path: Path, links: Links) -> Iterator[Block]:
    """Yield the blocks for one cell, following tags such as `remove-cell` and `remove-input`."""
    finish = partial(_finish_html, path=path, links=links, cell=cell)
    tags, kind = cell.metadata.get("tags", ()), help_kind(cell)
    if "remove-cell" in tags or cell.cell_type == "raw" or not cell.source.strip():
        return
    if cell.cell_type == "markdown":
        soup = from_markdown(cell.source)
        html = finish(soup)
        if kind:
            yield Block("help", fill("help", kind=kind, content=html))
        else:
            yield from (_prose_block(node) for node in soup.contents if isinstance(node, Tag) or str(node).strip())
        return
    is_untried = is_untried_check(cell)
    is_hidden = "remove-input" in tags or cell.metadata.get("jupyter", {}).get("source_hidden")
    html = fill(
        "cell",
        code="" if is_hidden else highlight_code(cell.source),
        outputs=[] if is_untried else [output_html(output, finish) for output in cell.outputs],
        is_exercise="exercise" in tags,
        is_untried=is_untried,
    )
    if kind:
        yield Block("help", fill("help", kind=kind, content=html))
    else:
        is_quiz = any(part and part["kind"] == "quiz" for part in map(part_of, cell.outputs))
        yield Block("quiz" if is_quiz else "code", html)


def _finish_html(soup: BeautifulSoup, path: Path, links: Links, cell: NotebookNode) -> Markup:
    """Return a cell's HTML with its links pointed at the site, and with an id on each heading."""
    links.rewrite(soup, path, cell.get("attachments", {}))
    # The fold's own label says as much.
    if (label := soup.strong) and label.get_text().lower().rstrip(".:") == help_kind(cell):
        label.decompose()
    for heading in soup.select(_HEADINGS):
        # As Jupyter names them, so that a notebook's own links to its sections hold.
        heading.attrs.setdefault("id", heading.get_text().strip().replace(" ", "-"))
    return Markup(soup.decode())


def _prose_block(node: PageElement) -> Block:
    """Make a block from one top-level element of a Markdown cell, classed as a heading, a question or prose."""
    if not isinstance(node, Tag):
        return Block("prose", Markup(node.output_ready() if isinstance(node, NavigableString) else ""))
    text = node.get_text().strip()
    kind: Kind = "prose"
    if node.css.match(_HEADINGS):
        kind = "title" if node.name == "h1" else "predict" if text.lower() == "predict" else "heading"
    elif node.name == "blockquote" and (bold := node.strong) and text.startswith(bold.get_text()) and "?" in bold.text:
        kind, node["class"] = "question", "question"
    return Block(kind, Markup(node.decode()), text if kind != "prose" or node.name == "p" else "")


def help_kind(cell: NotebookNode) -> str | None:
    """Return "hint" or "solution" if the cell has that tag, and otherwise None."""
    return next((kind for kind in ("hint", "solution") if kind in cell.metadata.get("tags", ())), None)


def is_untried_check(cell: NotebookNode) -> bool:
    """Return whether a cell's output is a "Not tried" verdict, which tells the reader to edit a cell."""
    texts = (output.get("data", {}).get("text/plain", "") for output in cell.outputs)
    return any(text.startswith("Not tried.") for text in texts)
