"""Which tests `make test` leaves to `make test-slow`.

A rule is the start of a test's id, after `tests/`: a folder, a file, a test or one case. `*` stands for any text.
A test is slow if it matches a rule in `SLOW` and none in `KEPT`. A rule that matches no test fails the suite.
"""

import re

SLOW = (
    # Each starts a browser, a kernel or a Jupyter server, or installs crewviz.
    "browser/",
    "course/test_0",
    "course/test_1",
    "cli/test_installed.py",
)
KEPT = (
    "browser/test_report_in_browser.py::test_it_plays_and_shows_a_script_as_text",
    "course/test_01_the_default.py",
    "cli/test_installed.py::test_the_wheel_holds_every_file",
    "cli/test_installed.py::test_report_runs_on_a_crew",
)


def is_slow(test_id):
    return any(_matches(rule, test_id) for rule in SLOW) and not any(_matches(rule, test_id) for rule in KEPT)


def unused_rules(test_ids):
    """Return the rules in `SLOW` that leave out none of these tests, and those in `KEPT` that bring none back."""
    listed = [each for each in test_ids if any(_matches(rule, each) for rule in SLOW)]
    slow = list(filter(is_slow, listed))
    return [
        rule
        for rules, candidates in ((SLOW, slow), (KEPT, listed))
        for rule in rules
        if not any(_matches(rule, each) for each in candidates)
    ]


def _matches(rule, test_id):
    return re.match("tests/" + ".*".join(map(re.escape, rule.split("*"))), test_id) is not None
