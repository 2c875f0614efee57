"""Trace files as they come: shuffled, split, mixed, saved again, cut short and damaged."""

import json
import random
import subprocess
import sys

import pytest

import crewviz
from crewviz.model import limits
from tests.importing.test_platforms import DATA
from tests.importing.tracers import otlp_lines


@pytest.fixture
def load(tmp_path):
    """Open these texts or bytes as the files of one folder."""

    def load(*contents):
        for old in tmp_path.iterdir():
            old.unlink()
        for number, content in enumerate(contents):
            (tmp_path / f"part{number}.log").write_bytes(content if isinstance(content, bytes) else content.encode())
        return crewviz.load_runs(tmp_path)

    return load


def traces(runs):
    return [run._trace for run in runs]


def named(spans, name, run=1):
    return next(span for span in spans if name in span["name"] and int(span["traceId"], 16) == run + 1)


def attribute(key, text):
    return {"key": key, "value": {"stringValue": text}}


def test_order_copies_and_the_split_between_files_make_no_difference(spans, load):
    clean = traces(load(otlp_lines(spans, per_line=1000)))
    assert len(clean) == 3
    mixed = random.Random(1).sample([*spans, *spans[::3]], len(spans) + len(spans[::3]))
    runs = load(*(otlp_lines(mixed[start::4], per_line=5) for start in range(4)))
    assert (traces(runs), runs.notes) == (clean, ())


def test_other_services_spans_make_no_difference(spans, load):
    clean = traces(load(otlp_lines(spans)))
    crew, task = named(spans, "Survey.kickoff"), named(spans, "north")
    bare = {key: crew[key] for key in ("traceId", "startTimeUnixNano", "endTimeUnixNano")}
    chat = [attribute("gen_ai.operation.name", "chat"), attribute("gen_ai.prompt.0.content", "Hello")]
    others = [
        {**bare, "name": "POST /survey", "spanId": "a" * 16, "parentSpanId": "f" * 16},
        {**bare, "name": "thread", "spanId": "b" * 16, "parentSpanId": crew["spanId"]},
        {**bare, "name": "chat", "spanId": "c" * 16, "parentSpanId": "e" * 16, "attributes": chat},
        {**bare, "name": "chat", "spanId": "d" * 16, "traceId": "9" * 32, "attributes": chat},
        {"name": "broken", "spanId": "1" * 16, "traceId": "8" * 32, "attributes": 7},
    ]
    crew["parentSpanId"], task["parentSpanId"] = "a" * 16, "b" * 16
    runs = load(otlp_lines([*others, *spans]) + '{"resourceMetrics": []}\n')
    assert (traces(runs), runs.notes) == (clean, ())


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps([json.loads(line) for line in text.splitlines()], indent=2, sort_keys=True),
        lambda text: "".join(json.dumps(json.loads(line), indent="\t") for line in text.splitlines()),
    ],
    ids=["notepad", "powershell", "one array", "documents end to end"],
)
def test_a_file_that_was_saved_again_is_the_same(save, spans, load):
    assert traces(load(save(otlp_lines(spans)))) == traces(load(otlp_lines(spans)))


def test_any_one_missing_span_costs_at_most_its_own_run_and_never_in_silence(spans, load):
    first, second, third = traces(load(otlp_lines(spans)))
    for missing in (span for span in spans if int(span["traceId"], 16) == 2):
        runs = load(otlp_lines([span for span in spans if span is not missing]))
        if missing["name"] == "lookup.run":  # A tool's result is in the next prompt.
            assert (traces(runs), runs.notes) == ([first, second, third], ())
        else:
            assert traces(runs) == [first, third], missing["name"]
            [note] = runs.notes
            assert f"(trace {2:032x}) was not opened" in note and "missing" in note


@pytest.mark.parametrize("per_line", [1, 1000], ids=["lines", "one document"])
def test_a_file_that_is_cut_anywhere_in_its_last_run_loses_that_run_and_says_so(per_line, spans, load):
    text = otlp_lines(spans, per_line)
    whole, last = traces(load(text)), text.index(f'"traceId": "{3:032x}"')
    for end in random.Random(2).sample(range(last + 50, len(text) - 200), 8):
        runs = load(text[:end])
        assert traces(runs) == whole[:2]
        assert any("cut short" in note for note in runs.notes)
        assert any(f"(trace {3:032x}) was not opened" in note for note in runs.notes)
    assert traces(load(text[: last + 500], text)) == whole


def test_a_line_that_was_cut_in_the_middle_of_a_file_loses_only_its_run(spans, load):
    lines = otlp_lines(spans).splitlines(keepends=True)
    whole = traces(load("".join(lines)))
    lines[1] = lines[1][:300] + "\n"
    runs = load("".join(lines))
    assert traces(runs) == whole[1:]
    assert runs.notes[0] == "Part of part0.log, from line 2, cannot be read: it is cut short, or is not JSON."


@pytest.mark.parametrize("name", ["dataframe.json", "dataframe.csv", "dataframe.parquet", "otlpv1.json", "spans.json"])
def test_half_of_an_export_is_never_shown_as_a_whole_run(name, load):
    content = (DATA / "phoenix" / name).read_bytes()
    with pytest.raises(crewviz.RunFileError, match=r"cut short|missing"):
        load(content[: len(content) * 2 // 3])


def test_calls_with_no_crew_say_what_to_trace(spans, load):
    calls = [{**span, "parentSpanId": ""} for span in spans if span["name"] == "ChatCompletion"]
    for call in calls:
        call["attributes"] = [attribute("gen_ai.operation.name", "chat")]
    with pytest.raises(crewviz.RunFileError, match=r"Trace CrewAI itself.*GENAI_CAPTURE_MESSAGE_CONTENT"):
        load(otlp_lines(calls))


def test_the_limits_on_size_are_refused_with_a_remedy(spans, load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SPANS", 20)
    with pytest.raises(crewviz.RunFileError, match=r"more than 20 spans\. Open fewer"):
        load(otlp_lines(spans))
    monkeypatch.setattr(limits, "MAX_TRACE_BYTES", 1000)
    with pytest.raises(crewviz.RunFileError, match=r"more than 1,000 bytes\. Export fewer runs"):
        load(otlp_lines(spans))


def test_nesting_past_the_limit_costs_only_its_own_run(spans, load):
    crew = named(spans, "Survey.kickoff", run=0)
    chain = [{**crew, "attributes": [], "spanId": f"{n + 1:016x}", "parentSpanId": f"{n:016x}"} for n in range(5000)]
    chain[0]["parentSpanId"] = crew["spanId"]
    deep = {"stringValue": "x"}
    for _ in range(150):
        deep = {"kvlistValue": {"values": [{"key": "a", "value": deep}]}}
    named(spans, "Survey.kickoff")["attributes"].append({"key": "deep", "value": deep})
    runs = load(otlp_lines([*spans, *chain]) + "[" * 100_000)
    assert len(runs) == 1
    assert ["more than 100 levels of nesting" in note for note in runs.notes] == [True] * 3


def test_spans_that_are_their_own_ancestors_are_reported(spans, load):
    named(spans, "Survey.kickoff")["parentSpanId"] = named(spans, "north")["spanId"]
    runs = load(otlp_lines(spans))
    assert (len(runs), len(runs.notes)) == (2, 1)


def test_a_key_from_the_environment_is_hidden_as_in_a_recording(spans, load, monkeypatch):
    monkeypatch.setenv("ALMANAC_API_KEY", "q8Zr41LmPx07Tt")
    run = load(otlp_lines(spans).replace("in the almanac", "with q8Zr41LmPx07Tt"))[0]
    assert run.tasks[0].calls[1].messages[-1]["content"] == "Found spring tides with [hidden]."


def test_opening_an_export_imports_no_crewai():
    code = "import crewviz, sys; crewviz.load_runs(sys.argv[1])[0].cost(); print('crewai' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, DATA / "phoenix/spans.json"], text=True) == "False\n"
