"""Code that cannot go on as written while loading: it serves, waits, or is of an older CrewAI."""

import sys
import time

import pytest

import crewviz
from crewviz import LoadError, load_crew
from tests.loading.projects import CREW, CREW_CLASS, IMPORTS, KICKOFF, crew_class, factory, one_task

# As Gradio does: it tries each port, and then raises an error of its own with no cause.
WEB_KIT = """\
import socket
def launch(handler):
    for port in range(7860, 7960):
        try:
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
            return
        except OSError:
            pass
    raise FAILURE
"""


def said(loaded, *words):
    return any(all(word in note for word in words) for note in loaded.notes)


@pytest.mark.parametrize("failure", ["OSError('No empty port')", "SystemExit(1)"])
def test_an_app_whose_server_is_installed(write, monkeypatch, failure):
    monkeypatch.syspath_prepend(write({"web_kit.py": WEB_KIT.replace("FAILURE", failure)}, "site-packages"))
    loaded = load_crew(write({"app.py": f"import web_kit\n{IMPORTS}{factory()}web_kit.launch(make_crew)"}))
    del sys.modules["web_kit"]
    assert len(loaded.crew.tasks) == 2
    assert sum("server" in note for note in loaded.notes) == 1


@pytest.mark.parametrize("nap", ["time.sleep(600)", "asyncio.run(asyncio.sleep(600))", "for _ in range(99): sleep(9)"])
def test_a_load_does_not_sleep(write, nap):
    started = time.monotonic()
    loaded = load_crew(write(f"import asyncio, time\nfrom time import sleep\n{nap}\n{CREW}crew.{KICKOFF}"))
    assert loaded.inputs == {"town": "Tórshavn"}
    assert time.monotonic() - started < 30


def test_an_endless_retry_after_the_crew_is_given_up(write, provider):
    retry = f"while True:\n    try: urllib.request.urlopen('{provider.url}'); break\n    except OSError: pass\n"
    loaded = load_crew(write(f"{CREW}import urllib.request\n{retry}crew.kickoff()"))
    assert said(loaded, "main.py:8 kept waiting")
    assert provider.requests == []


def test_an_endless_wait_before_the_crew_names_its_line(write):
    with pytest.raises(LoadError, match=r"main\.py:3: the code keeps waiting"):
        load_crew(write(f"import os, time\nwhile not os.path.exists('ready'):\n    time.sleep(1)\n{CREW}"))


def test_a_dict_that_is_indexed_by_an_answer_blames_the_stand_in(write):
    choosing = "TEXT = {'slow': 'Stroll.'}[input('Pace?')]"
    with pytest.raises(LoadError, match=r"main\.py:2: KeyError.*got the stand-in <input: Pace\?>"):
        load_crew(write(one_task(choosing, description="TEXT")))


OLD_MODELS = """\
import pydantic
from pydantic.v1 import BaseModel, Field
from crewai.tools import BaseTool
class Stop(BaseModel):
    place: str
class Path(BaseModel):
    stops: list[Stop] | None = Field(description="In walking order")
    pace: int = 3
class Measure(BaseTool):
    name: str = "measure"
    description: str = "Measures a path."
    def _run(self, **path): ...
"""


@pytest.mark.parametrize(
    ("field", "tool"),
    [
        ("args_schema: type[BaseModel] = Path", "Measure()"),
        ("args_schema: type[pydantic.BaseModel] = Path", "Measure()"),
        ("pass", "Measure(args_schema=Path)"),
    ],
)
def test_a_tool_with_a_pydantic_1_schema(write, field, tool):
    loaded = load_crew(write(one_task(f"{OLD_MODELS}    {field}", agent=f"tools=[{tool}]")))
    schema = loaded.crew.agents[0].tools[0].args_schema
    assert schema(stops=[{"place": "Vík"}]).model_dump() == {"stops": [{"place": "Vík"}], "pace": 3}
    assert schema.model_fields["stops"].description == "In walking order"
    assert any("Path is a pydantic 1 model" in note for note in crewviz.rehearse(loaded).notes)


def test_a_pydantic_1_output_model(write):
    run = crewviz.rehearse(write(one_task(OLD_MODELS, task="output_pydantic=Stop")))
    assert run.tasks[0].typed_output.startswith("Stop(place=")


@pytest.mark.parametrize(
    ("line", "note"),
    [
        ("from crewai.utilities import GoneException\ntry: pass\nexcept GoneException: pass", "has no `GoneException`"),
        ("from crewai.gone.parts import Thing", "crewai.gone is not in this version of CrewAI"),
    ],
)
def test_a_name_that_crewai_has_removed(write, line, note):
    assert said(load_crew(write(one_task(line))), note)


@pytest.mark.parametrize(
    ("embedder", "problem"),
    [
        ({"provider": "azure", "config": {"model": "small"}}, "(`embedder.config.deployment_id`: Field required)"),
        ({"provider": "google", "config": {}}, "`embedder.provider`: 'google' is not one of 'azure', "),
    ],
)
@pytest.mark.parametrize("holder", ["agent", "crew"])
def test_an_embedder_in_an_older_form_is_left_out(write, holder, embedder, problem):
    loaded = load_crew(write(one_task(**{holder: f"embedder={embedder}, memory=True"})))
    assert said(loaded, problem, "left out")
    assert crewviz.rehearse(loaded).status == "completed"
    with pytest.raises(crewviz.InputError, match="embedder"):
        crewviz.record(loaded)


def test_a_crew_class_that_calls_super(write):
    source = CREW_CLASS.replace("Walks:", "Walks:\n    def __init__(self):\n        super().__init__()")
    assert said(load_crew(write({**crew_class(), "crew.py": source})), "`super()`", "Walks")
