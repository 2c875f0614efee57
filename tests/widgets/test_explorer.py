import json
import struct
import threading

import pytest

import crewviz
from crewviz.widgets import throttle
from tests.support.lab import chromium_path
from tests.support.pictures import chain_run, words
from tests.support.showcase import TWO_CREWS, chain, crew_of, task
from tests.support.wire import Refusal


def ask(explorer, **request):
    """Send what the page would, and return the kernel's reply."""
    replies = []
    explorer.send = replies.append
    explorer._handle_custom_msg({"id": 1, **request}, [])
    return replies[0]


def wired_chain(wire):
    crew = chain(3)
    crew.agents[0].llm = wire.llm()
    return crew


def test_explore_takes_a_crew_a_run_or_a_saved_run(tmp_path):
    run = crewviz.explore(chain(2), output_tokens=30).run
    run.save(tmp_path / "run.json")
    assert crewviz.explore(run).run is run
    assert crewviz.explore(tmp_path / "run.json").run.input_tokens == run.input_tokens
    with pytest.raises(crewviz.InputError, match="not a crew"):
        crewviz.explore(42)


def test_explorers_share_one_copy_of_plotly():
    first, second = (crewviz.explore(chain_run(3)) for _ in range(2))
    assert first._library is second._library
    assert len(json.dumps(first.get_state())) < 200_000
    first._library.close()
    assert crewviz.explore(chain_run(3))._library.comm is not None


def test_a_large_crews_prompts_are_sent_only_when_asked_for():
    run = chain_run(30)
    explorer = crewviz.explore(run)
    assert run.tasks[0].output not in json.dumps(explorer.get_state())
    assert run.tasks[0].output in ask(explorer, path="prompt/29/first")["answer"]


@pytest.mark.parametrize(
    ("name", "value"),
    [("lens", "x"), ("lens", None), ("step", 9), ("price", 3), ("runs_per_day", -1), ("runs_per_day", None)],
)
def test_a_bad_setting_is_refused_and_the_old_one_stays(name, value):
    explorer = crewviz.explore(chain_run(3))
    before = getattr(explorer, name)
    with pytest.raises(crewviz.InputError):
        setattr(explorer, name, value)
    assert getattr(explorer, name) == before


def test_settings_reach_the_page():
    explorer = crewviz.explore(chain_run(3))
    explorer.step, explorer.price = "step_2", crewviz.Price(input=1e6, output=0)
    assert explorer.step == 1
    assert f"${explorer.run.input_tokens:,} per run" in words(explorer._page["head"])


def test_the_form_rehearses_again_and_keeps_other_inputs_and_options():
    crew = crew_of([task("a", description="On {topic} for {years} years in {place}.")])
    explorer = crewviz.explore(crew, {"topic": "tides", "years": 3}, outputs={"a": "Scripted."})
    assert "{place}" in words(ask(explorer, path="inputs")["answer"])
    ask(explorer, rehearse={"1": "5", "2": "Oban"})
    assert explorer.run.inputs == {"topic": "tides", "years": 5, "place": "Oban"}
    assert explorer.run.tasks[0].output == "Scripted."


def test_a_path_with_several_crews_gives_a_picker(tmp_path):
    (tmp_path / "crews.py").write_text(TWO_CREWS)
    explorer = crewviz.explore(tmp_path / "crews.py")
    assert "sales support" in words(explorer._page["choice"])
    with pytest.raises(crewviz.InputError, match="sales, support"):
        _ = explorer.run
    ask(explorer, choose=1)
    assert explorer.run.graph.name == "support"


def test_only_record_starts_a_real_run_and_it_shows_the_calls_as_they_happen(wire):
    explorer = crewviz.explore(wired_chain(wire))
    ask(explorer, rehearse={})
    assert wire.requests == []
    shown = threading.Event()
    explorer.observe(lambda _: explorer.run.tasks[1].status == "running" and shown.set(), "_page")
    wire.answer = lambda request: str(len(wire.requests) != 2 or shown.wait(30))
    run = explorer.record()
    assert [each.output for each in run.tasks] == ["True"] * 3
    assert explorer.run is run and "Recording of a real run" in explorer._page["head"]


def test_a_real_run_that_fails_stays_in_view(wire):
    def refuse_later(request):
        if len(wire.requests) > 1:
            raise Refusal(401, "bad key")
        return "Fine."

    wire.answer = refuse_later
    explorer = crewviz.explore(wired_chain(wire))
    with pytest.raises(crewviz.RunFailed):
        explorer.record()
    assert explorer.run.tasks[0].output == "Fine." and "bad key" in explorer._page["head"]


def test_a_finished_run_cannot_be_recorded():
    with pytest.raises(crewviz.InputError, match="crew itself"):
        crewviz.explore(chain_run(3)).record()


def test_the_throttle_rests_after_each_update_and_skips_to_the_latest(monkeypatch):
    events, resting, wake = [], threading.Semaphore(0), threading.Semaphore(0)

    def rest(seconds):
        events.append(seconds)
        resting.release()
        wake.acquire(timeout=30)

    monkeypatch.setattr(throttle, "sleep", rest)
    with throttle.throttled(events.append, 0.2) as offer:
        offer("first")
        resting.acquire(timeout=30)
        offer("skipped")
        offer("latest")
        wake.release(2)
        resting.acquire(timeout=30)
    assert events == ["first", 0.2, "latest", 0.2]


def test_a_static_explorer_is_a_png_and_no_widget(monkeypatch):
    chromium_path()
    monkeypatch.setenv("CREWVIZ_STATIC", "1")
    data, _ = crewviz.explore(chain_run(3))._repr_mimebundle_()
    assert data.keys() == {"image/png", "text/plain"}
    assert struct.unpack(">I", data["image/png"][16:20]) == (1440,)
