"""Markdown, formulas and code as HTML."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import pygments
from bs4 import BeautifulSoup
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from crewviz.render.site.markup import fill


def highlighted(code: str, language: str = "python") -> Markup:
    """Each line is an element that knows its indent, so that it can wrap under itself on a phone."""
    try:
        lexer = get_lexer_by_name(language)
    except ClassNotFound:
        lexer = get_lexer_by_name("text")
    lines = pygments.highlight(code, lexer, HtmlFormatter(nowrap=True)).rstrip("\n").split("\n")
    plain = (re.sub("<[^>]*>", "", line) for line in lines)
    indents = (len(line) - len(line.lstrip(" ")) for line in plain)
    return fill("code", lines=zip(map(Markup, lines), indents, strict=True))


def _formula(latex: str, options: Mapping[str, Any]) -> str:
    """As MathML, which browsers set with no script."""
    try:
        return convert(latex, display="block" if options["display_mode"] else "inline")
    except Exception:  # Its errors share no base class.
        return f"<code>{escape(latex)}</code>"


# With these limits, "$5 or $10" stays money.
_MARKDOWN = (
    MarkdownIt(
        "commonmark", {"highlight": lambda code, language, _: str(highlighted(code, language)), "typographer": True}
    )
    .enable(["table", "strikethrough", "smartquotes"])
    .use(dollarmath_plugin, allow_space=False, allow_digits=False, double_inline=True, renderer=_formula)
)


def from_markdown(source: str) -> BeautifulSoup:
    return from_html(_MARKDOWN.render(source))


def from_html(html: str) -> BeautifulSoup:
    """With its tags balanced and no script, so that it cannot break the page round it."""
    soup = BeautifulSoup(html, "html.parser", preserve_whitespace_tags={"pre", "textarea", "div", "span"})
    for tag in soup.select("script, meta, base"):
        tag.decompose()
    # What scrolls must be within the keyboard's reach.
    for table in soup.select("table:not(.cvr table)"):
        table.wrap(soup.new_tag("div", attrs={"class": "scroll", "tabindex": "0"}))
    return soup
