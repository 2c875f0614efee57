"""Every result shows awkward text as text, and has a short plain repr."""

from dataclasses import replace
from html.parser import HTMLParser

import pytest

import crewviz
from crewviz import Price, Run
from tests.support.sample_traces import all_prior_trace, varied_trace

AWKWARD = "<script>a</script> `b` $c$ &amp;"
OUR_TAGS = {"div", "style", "b", "span", "p", "table", "thead", "tbody", "tfoot", "tr", "th", "td", "code", "pre"}
OUR_TAGS |= {"details", "summary", "mark", "ins", "del"}


class Page(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(result._repr_html_().encode().decode())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert {name for name, _ in attributes} <= {"class", "style", "title"}

    def handle_data(self, data):
        self.text += data


def results():
    names = ['" onmouseover="x', "lone \ud800", "c", AWKWARD]
    trace = all_prior_trace([AWKWARD * 9, "two " * 50, "three " * 50, "four"], names)
    run, short = Run(trace), Run(all_prior_trace(["one"], [AWKWARD]))
    leaks = crewviz.find_leaks([Run(replace(all_prior_trace(["x"]), inputs={"key": AWKWARD})), short])
    return {
        "forecast": run.what_if(context={3: [0]}, summary_after={1: 20}),
        "cost": run.cost_report(runs_per_day=3),
        "findings": crewviz.check(run),
        "finding": crewviz.check(run)[0],
        "leaks": leaks,
        "leak": leaks[0],
        "comparison": crewviz.compare(run, short),
    }


@pytest.mark.parametrize("name", list(results()))
def test_users_text_stays_text(name):
    result = results()[name]
    page = Page(result)
    assert page.tags <= OUR_TAGS
    assert AWKWARD in page.text
    assert len(repr(result)) <= 90
    assert "\n" not in repr(result)


def test_a_failed_run_displays_and_says_so():
    run = Run(varied_trace())
    assert "The run failed" in Page(crewviz.check(run)).text
    assert "did not finish" in Page(run.what_if(summary_after={0: 5, 2: 5})).text
    assert "did not complete" in Page(crewviz.compare(run, run)).text


def test_an_unknown_cost_is_shown_as_unknown():
    chain = crewviz.forecast_chain(800, [2000] * 5)
    assert "unknown" in Page(chain.cost_report()).text
    assert "$0" not in Page(chain.cost_report()).text
    priced = Page(chain.cost_report(Price(3, 15), runs_per_day=50)).text
    assert all(figure in priced for figure in ("$0.222", "$0.162", "$333", "$243", "6×"))


def test_a_prompt_near_the_window_gets_a_line():
    run = Run(all_prior_trace(["x" * 360_000, "y"]))
    assert "nears the context window" in " ".join(Page(run.cost_report()).text.split())
    assert "context window" not in Page(run.what_if(output_tokens={0: 10})).text
