"""The suite's own shortcuts still apply: without these tests, losing one would only make `make test` slow."""

import pytest

import crewviz
from tests.loading.projects import one_task
from tests.support import slow_tests


def test_every_rule_for_slow_tests_matches_a_test(unused_rules):
    assert unused_rules == [], "Update these rules in tests/support/slow_tests.py."


def test_the_rules_pick_the_slow_tests_and_one_that_changes_nothing_is_named(monkeypatch):
    monkeypatch.setattr(slow_tests, "SLOW", ("a/", "gone.py"))
    monkeypatch.setattr(slow_tests, "KEPT", ("a/kept.py", "a/renamed.py", "c.py"))
    monkeypatch.setattr(slow_tests, "SAMPLED", ("b.py", "d.py"))
    names = ["a/kept.py::test", "a/other.py::test", *(f"b.py::test[{case}]" for case in range(7)), "c.py::test"]
    ids = [f"tests/{name}" for name in (*names, "d.py::test")]
    assert [ids.index(each) for each in slow_tests.find_slow(ids)] == [1, 3, 4, 5, 6, 8]
    assert slow_tests.find_unused_rules(ids) == ["gone.py", "a/renamed.py", "c.py", "d.py"]


def test_a_projects_worker_is_a_fork_of_the_warm_process(has_warm_workers, tmp_path):
    if not has_warm_workers:
        pytest.skip("workers start cold")
    (tmp_path / "main.py").write_text(one_task("import sys; assert sys.orig_argv[-1].endswith('fork_server.py')"))
    assert crewviz.rehearse(tmp_path).status == "completed"
