"""The suite's own shortcuts still apply: without these tests, losing one would only make `make test` slow."""

import pytest

import crewviz
from tests.loading.projects import one_task
from tests.support import slow_tests


def test_every_rule_for_slow_tests_matches_a_test(unused_rules):
    assert unused_rules == [], "Update these rules in tests/support/slow_tests.py."


def test_a_rule_that_changes_nothing_is_named(monkeypatch):
    monkeypatch.setattr(slow_tests, "SLOW", ("a/", "b.py::test_*[1]", "gone.py", "c.py"))
    monkeypatch.setattr(slow_tests, "KEPT", ("a/kept.py", "a/renamed.py", "b.py::test_it[2]", "c.py"))
    names = ("a/kept.py::test_it", "a/other.py::test_it", "b.py::test_it[1]", "b.py::test_it[2]", "c.py::test_it")
    ids = [f"tests/{name}" for name in names]
    assert list(map(slow_tests.is_slow, ids)) == [False, True, True, False, False]
    assert slow_tests.unused_rules(ids) == ["gone.py", "c.py", "a/renamed.py", "b.py::test_it[2]"]


def test_a_projects_worker_is_a_fork_of_the_warm_process(has_warm_workers, tmp_path):
    if not has_warm_workers:
        pytest.skip("workers start cold")
    (tmp_path / "main.py").write_text(one_task("import sys; assert sys.orig_argv[-1].endswith('fork_server.py')"))
    assert crewviz.rehearse(tmp_path).status == "completed"
