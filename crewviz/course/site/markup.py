"""The site's HTML: its templates, the data packed into them, and Markdown, formulas and code."""

from __future__ import annotations

import base64
import gzip
import json
import re
from collections.abc import Collection, Mapping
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

from crewviz.render.assets import asset
from crewviz.render.templating import Templates

_templates = Templates(__package__)


def fill(template: str, **values: Any) -> Markup:
    """Fill one of the site's templates, and return the HTML."""
    return Markup(_templates(template, **values))


def pack(data: object) -> str:
    """Encode data as gzipped JSON in base64, to embed in a page.

    A run's scenes repeat themselves, and shrink tenfold. Base64 also cannot close the element that holds it.
    """
    return base64.b64encode(gzip.compress(json.dumps(data, separators=(",", ":")).encode(), mtime=0)).decode()


def packed_script(base64_text: str) -> bytes:
    """Return a script that hands this data to the page, which may not fetch a file when it is read from a folder."""
    return asset("site_packed.js").replace("CONTENT", base64_text).encode()


def highlight_code(code: str, language: str = "python", changed: Collection[int] = ()) -> Markup:
    """Return code as highlighted HTML, with a mark on the lines whose positions are in `changed`.

    Each line is an element that carries its indent, so that it can wrap under itself on a phone.
    """
    try:
        lexer = get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        lexer = get_lexer_by_name("text")
    lines = pygments.highlight(code, lexer, HtmlFormatter(nowrap=True)).rstrip("\n").split("\n")
    plain = (re.sub("<[^>]*>", "", line) for line in lines)
    indents = (len(line) - len(line.lstrip(" ")) for line in plain)
    return fill("code", lines=zip(map(Markup, lines), indents, strict=True), changed=changed)


def _formula_html(latex: str, options: Mapping[str, Any]) -> str:
    """Convert LaTeX to MathML, which needs no script. A formula that cannot be converted is shown as code."""
    try:
        return convert(latex, display="block" if options["display_mode"] else "inline")
    except Exception:  # Its errors share no base class.
        return f"<code>{escape(latex)}</code>"


# With these limits, "$5 or $10" stays money.
_MARKDOWN = (
    MarkdownIt(
        "commonmark", {"highlight": lambda code, language, _: str(highlight_code(code, language)), "typographer": True}
    )
    .enable(["table", "strikethrough", "smartquotes"])
    .use(dollarmath_plugin, allow_space=False, allow_digits=False, double_inline=True, renderer=_formula_html)
)


def from_markdown(source: str) -> BeautifulSoup:
    """Render Markdown, and return it as parsed HTML with no scripts."""
    return from_html(_MARKDOWN.render(source))


def from_html(html: str) -> BeautifulSoup:
    """Parse HTML, balance its tags and drop its scripts, so that it cannot break the page around it."""
    soup = BeautifulSoup(html, "html.parser", preserve_whitespace_tags={"pre", "textarea", "div", "span"})
    for tag in soup.select("script, meta, base"):
        tag.decompose()
    # What scrolls must be within the keyboard's reach.
    for table in soup.select("table:not(.cvr table)"):
        table.wrap(soup.new_tag("div", attrs={"class": "scroll", "tabindex": "0"}))
    return soup
