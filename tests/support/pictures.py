"""Reading figures and pages the way that their viewer would."""

import html
import json
import re
from functools import cache

import crewviz
from crewviz.render.page.explorer_page import ExplorerPage
from tests.support import showcase

market_run = cache(showcase.market_run)


@cache
def branching_run():
    return crewviz.explore(showcase.branching_crew(), run_callbacks=True).run


@cache
def chain_run(count):
    return crewviz.rehearse(showcase.chain(count), output_tokens=50)


def traces(figure, name):
    data = figure["data"] if isinstance(figure, dict) else figure.to_dict()["data"]
    return [trace for trace in data if trace["name"] == name and not trace.get("showlegend")]


def stacks(figure):
    """Each column's slices, bottom first, as (base, height, colour)."""
    [bars] = traces(figure, "slices")
    columns = {}
    for x, *piece in zip(bars["x"], bars["base"], bars["y"], bars["marker"]["color"], strict=True):
        columns.setdefault(int(x), []).append(tuple(piece))
    return columns


def heights(figure):
    return {column: sum(height for _, height, _ in stack) for column, stack in stacks(figure).items()}


def arcs(figure, kind):
    """The columns that each arc of a kind starts and ends under."""
    return sorted((int(arc["x"][0]), int(arc["x"][-1])) for arc in traces(figure, kind))


def labels(figure, name):
    return [words(text) for trace in traces(figure, name) for text in trace["text"] if text]


def words(markup):
    return " ".join(html.unescape(re.sub(r"</?(?:b|bdi|code|span|ins|del|q)\b[^>]*>|(<[^>]*>)", _gap, markup)).split())


def _gap(found):
    return " " if found[1] else ""


def panel(run, path):
    return words(ExplorerPage(run._trace).answer(path).replace("</span><span", "</span> <span"))


def story(run, lens):
    return [words(sentence) for sentence in ExplorerPage(run._trace).page([], [])["story"][lens]]


def report_page(path):
    return json.loads(
        re.search(r'<script type="application/json" id="page">(.*?)</script>', path.read_text("utf-8"))[1]
    )
