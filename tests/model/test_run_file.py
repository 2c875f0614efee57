import dataclasses
import json
import os
import stat
import subprocess
import sys

import pytest

import crewviz
from crewviz.api.run import Run
from crewviz.model import limits
from crewviz.model.calls import Envelope
from crewviz.model.errors import InputError, RunFileError
from crewviz.model.run_file import FORMAT_VERSION, is_run_file, read_trace, write_trace
from tests.support.sample_traces import all_prior_trace, edited, varied_trace


@pytest.fixture
def path(tmp_path):
    write_trace(varied_trace(), tmp_path / "run.json")
    return tmp_path / "run.json"


def change(path, place, value):
    """Set the value at a dotted place in the file. A function gets the old value."""
    parent = document = json.loads(path.read_bytes())
    *steps, last = [int(step) if step.isdigit() else step for step in place.split(".")]
    for step in steps:
        parent = parent[step]
    parent[last] = value(parent[last]) if callable(value) else value
    path.write_text(json.dumps(document))


def nested(depth):
    return json.loads("[" * depth + "0" + "]" * depth)


def test_a_saved_run_opens_equal(tmp_path):
    Run(varied_trace()).save(str(tmp_path / "my rün.json"))
    loaded = crewviz.load_run(tmp_path / "my rün.json")
    assert loaded._trace == varied_trace()
    assert loaded.calls[-1].messages[-1] == {"role": "assistant", "content": "", "tool_calls": [{"id": "1"}]}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "\0a\0",
        "\ud800",
        "\udc00\\\ud800",
        "a\ud83d\ude00\ud83d\ude00",
        "😀 שלום\u2028\r\n\ufeff",
        "\\ud800",
        " " * 10**6,
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_any_text_survives(path, text):
    trace = dataclasses.replace(all_prior_trace([text, "b"], [text, "b"]), inputs={text: [text]})
    write_trace(trace, path)
    assert read_trace(path) == trace
    assert json.loads(path.read_text(encoding="utf-8"))["version"] == FORMAT_VERSION


def test_each_text_is_stored_once(path):
    assert path.read_bytes().count(b'"Forty"') == 1


def test_equal_segments_are_one_object_even_if_the_file_repeats_them(path):
    change(path, "segments", lambda segments: [*segments, segments[0]])
    change(path, "run.kickoffs.0.tasks.0.calls.0.segments.0", len(json.loads(path.read_bytes())["segments"]) - 1)
    assert len({id(call.segments[0]) for call in read_trace(path).calls}) == 1


def test_size_grows_with_the_tasks_and_not_with_the_prompts(tmp_path):
    def held_bytes(value, seen):
        if id(value) in seen:
            return 0
        seen.add(id(value))
        parts = value if isinstance(value, tuple) else ()
        if dataclasses.is_dataclass(value):
            parts = [getattr(value, field.name) for field in dataclasses.fields(value)]
        return sys.getsizeof(value) + sum(held_bytes(part, seen) for part in parts)

    def measure(tasks):
        write_trace(all_prior_trace([f"{n:03} " * 500 for n in range(tasks)]), tmp_path / "run.json")
        trace = read_trace(tmp_path / "run.json")
        return trace.input_tokens, (tmp_path / "run.json").stat().st_size, held_bytes(trace, set())

    prompts, file, memory = (large / small for large, small in zip(measure(100), measure(10), strict=True))
    assert prompts > 100
    assert file <= 20
    assert memory <= 20


def test_opening_imports_no_crewai(path):
    code = "import crewviz, sys; print(len(crewviz.load_run(sys.argv[1]).graph), 'crewai' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).split() == ["4", "False"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_resaved_by_another_program_opens_the_same(path, encoding):
    text = json.dumps(json.loads(path.read_bytes()), indent=2, sort_keys=True, ensure_ascii=False)
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert is_run_file(path)
    assert read_trace(path) == varied_trace()


def test_a_field_that_the_file_lacks_gets_its_default(path):
    change(path, "run", lambda run: {name: value for name, value in run.items() if name != "notes"})
    assert read_trace(path) == dataclasses.replace(varied_trace(), notes=())


def test_a_file_cut_anywhere_is_called_truncated(path):
    write_trace(dataclasses.replace(varied_trace(), notes=("😀\ud800\n",)), path)
    for length in reversed(range(len(path.read_bytes().rstrip()))):
        os.truncate(path, length)
        with pytest.raises(RunFileError, match="is truncated"):
            read_trace(path)


@pytest.mark.parametrize(
    "content",
    [b"{}", b"[]", b'{"cells": []}', b'["crewviz-run"]', b'x = "crewviz-run"', b"\x89PNG\r\n", b"\x80\x04K\x01."],
)
def test_a_foreign_file_is_called_so(path, content):
    path.write_bytes(content)
    with pytest.raises(RunFileError, match=r"run\.json is not a crewviz run file"):
        read_trace(path)


def test_a_newer_file_asks_for_an_upgrade_whatever_it_holds(path):
    path.write_text(json.dumps({"format": "crewviz-run", "version": FORMAT_VERSION + 1}))
    with pytest.raises(RunFileError, match=r"newer crewviz.*Upgrade"):
        read_trace(path)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("version", "1", "version should be a whole number"),
        ("texts.0", 7, "texts[0] should be a string"),
        ("run.kickoffs.0.outline.name", 9999, "run.kickoffs[0].outline.name should be the index of one of the"),
        ("run.kickoffs.0.outline.name", -1, "run.kickoffs[0].outline.name should be the index"),
        ("run.kickoffs.0.outline.tasks", [], "run.kickoffs[0].outline.tasks is empty"),
        ("run.kickoffs.0.outline.tasks.0.agent", 1, "refers to agent 1,"),
        ("run.kickoffs.0.outline.tasks.1.context", [3], "refers to task 3,"),
        ("run.kickoffs.0.outline.tasks.1.context", [-1], "refers to task -1,"),
        ("run.kickoffs.0.outline.tasks.1.context", [True], "should be int or str"),
        ("run.kickoffs.0.outline.tasks.1.context", [None], "should be int or str"),
        ("run.kickoffs.0.outline.outside", [], "refers to task 'outside:0',"),
        ("run.kickoffs.0.outline.outside", lambda outside: outside * 2, "uses one id twice"),
        ("run.kickoffs.0.outline.misspelt_context.0.task", 3, "misspelt_context refers to task 3"),
        ("run.kickoffs.0.tasks", lambda tasks: tasks[:2], "has 2 entries, but the outline has 3 tasks"),
        ("run.kickoffs.0.tasks.0", {}, "run.kickoffs[0].tasks[0] lacks the field 'name'"),
        ("run.kickoffs.0.tasks.0.colour", 1, "unknown field 'colour'"),
        ("run.kickoffs.0.tasks.0.status", "done", "should be one of not_run, running"),
        ("run.kickoffs.0.tasks.0.calls.0.task", 1, "filed under 0"),
        ("run.kickoffs.0.crew_calls.0.task", 0, "filed under None"),
        ("run.kickoffs.0.tasks.0.calls.0.segments", [99], "should be indexes into"),
        ("run.kickoffs.0.tasks.0.calls.0.envelopes", [], "refers to message"),
        ("run.kickoffs.0.tasks.0.calls.0.envelopes.0.extra", 0, "envelopes[0].extra should be a JSON object"),
        ("run.kickoffs.0.tasks.1.recalls.0.record", 1, "refers to memory record 1"),
        ("run.kickoffs.0.tasks.1.recalls.0.score", float("nan"), "score should be a number"),
        ("run.kickoffs.0.edits.0.task", 3, "run.kickoffs[0].edits[0].task refers to task 3"),
        ("run.kickoffs.0.edits.0.source", 3, "run.kickoffs[0].edits[0].source refers to task 3"),
        ("run.kickoffs", [], "run.kickoffs should have one entry"),
        ("run.kickoffs.0.first_task", 1, "first_task should be 0"),
        ("run.kickoffs.0.tasks.0.kickoff", 1, "kickoff should be 0"),
        ("run.memory.0.writer", 3, "run.memory[0].writer refers to task 3"),
        ("run.models.0.price.input", -1, "price is not usable"),
        ("run.models.0.context_window", 0, "never 0"),
        ("run.inputs", [], "run.inputs should be dict"),
        ("segments.0.source", 3, "refers to task 3"),
        ("segments.0.tokens", 10**400, "segments[0].tokens should be a whole number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(path, place, value, message):
    change(path, place, value)
    with pytest.raises(RunFileError, match=r"run\.json is damaged") as raised:
        read_trace(path)
    assert message in str(raised.value)


def test_the_most_tasks_open_and_one_more_does_not(path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SAVED_TASKS", limits.MAX_TASKS)
    write_trace(all_prior_trace(["a"]), path)
    change(path, "run.kickoffs.0.tasks", lambda tasks: [{"name": 0}] * limits.MAX_TASKS)
    change(path, "run.kickoffs.0.outline.tasks", lambda tasks: tasks * limits.MAX_TASKS)
    assert len(read_trace(path).tasks) == limits.MAX_TASKS
    change(path, "run.kickoffs.0.outline.tasks", lambda tasks: [*tasks, tasks[0]])
    with pytest.raises(RunFileError, match="more than 1,000 tasks"):
        read_trace(path)


def test_a_huge_file_is_refused(path):
    os.truncate(path, limits.MAX_FILE_BYTES + 1)
    with pytest.raises(RunFileError, match=r"too big to open.*bytes"):
        read_trace(path)


@pytest.mark.parametrize(
    ("place", "uses", "unit"),
    [
        ("run.kickoffs.0.tasks.0.calls.0.segments", 101, "characters in one request"),
        ("run.notes", 10_001, "characters once its texts are written out"),
        ("run.notes", limits.MAX_ITEMS, "items"),
    ],
)
def test_a_small_file_that_expands_hugely_is_refused(path, place, uses, unit):
    change(path, "texts.0", "x" * 10**6)
    change(path, "segments.0.text", 0)
    change(path, place, [0] * uses)
    with pytest.raises(RunFileError, match=f"too big to open.*{unit}"):
        read_trace(path)


@pytest.mark.parametrize(
    ("limit", "unit"), [("MAX_TEXT_CHARS", "characters in one text"), ("MAX_SEGMENT_USES", "uses of segments")]
)
def test_other_limits_hold_for_reading_and_writing(path, monkeypatch, limit, unit):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(RunFileError, match=f"too big to open.*{unit}"):
        read_trace(path)
    with pytest.raises(RunFileError, match=f"too big to save.*{unit}"):
        write_trace(dataclasses.replace(varied_trace(), origin="rehearsal"), path)


def test_nesting_is_limited(path):
    deepest = dataclasses.replace(varied_trace(), inputs={"a": nested(limits.MAX_NESTING - 1)})
    write_trace(deepest, path)
    assert read_trace(path) == deepest
    change(path, "run.inputs.object.0.1", lambda value: [value])
    with pytest.raises(RunFileError, match="levels of nesting"):
        read_trace(path)
    path.write_text('{"format": "crewviz-run", "run": ' + "[" * 10**6)
    with pytest.raises(RunFileError, match="levels of nesting"):
        read_trace(path)


def test_what_could_not_be_opened_is_not_written(path):
    trace = dataclasses.replace(varied_trace(), origin="rehearsal")
    write_trace(trace, path)
    endless = []
    endless.append(endless)
    deep = Envelope("system", json.dumps({"a": nested(limits.MAX_NESTING)}))
    for bad in (
        {"inputs": {"a": endless}},
        {"inputs": {"a": object()}},
        {"tasks": trace.tasks[:1]},
        {"crew_calls": (dataclasses.replace(trace.crew_calls[0], envelopes=(deep,)),)},
    ):
        with pytest.raises(RunFileError, match=r"cannot be saved|too big to save"):
            write_trace(edited(trace, **bad), path)
    assert read_trace(path) == trace


def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(RunFileError, match="No space left"):
        write_trace(all_prior_trace(["a"]), path)
    assert read_trace(path) == varied_trace()
    assert list(path.parent.iterdir()) == [path]


def test_saving_again_keeps_a_link_and_private_permissions(path):
    link = path.with_name("latest.json")
    link.symlink_to(path)
    path.chmod(0o600)
    write_trace(all_prior_trace(["a"]), link)
    assert link.is_symlink()
    assert len(read_trace(path).tasks) == 1
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_unusable_paths_get_our_errors(path):
    for place in (path.parent, path.parent / "absent" / "run.json", path / "run.json"):
        with pytest.raises(RunFileError, match="Cannot write"):
            write_trace(varied_trace(), place)
        with pytest.raises(RunFileError, match="Cannot read"):
            read_trace(place)
    for wrong in (None, 3, "a\0b"):
        with pytest.raises(InputError, match="is not a path"):
            crewviz.load_run(wrong)


@pytest.mark.parametrize(
    ("name", "content", "is_run"),
    [
        ("monday.run", '{"format": "crewviz-run", "vers', True),
        ("run.json", "", True),
        ("crew.py", "", False),
        ("crew.py", 'x = {"format": "crewviz-run"}', False),
        ("crew.json", '{"name": "crewviz-run", "agents": []}', False),
    ],
)
def test_a_run_is_told_from_a_crew(tmp_path, name, content, is_run):
    (tmp_path / name).write_text(content)
    assert is_run_file(tmp_path / name) is is_run
    assert not is_run_file(tmp_path)
