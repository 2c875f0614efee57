"""Loading stops at the first kickoff, reaches nothing outside, and leaves the process as it was."""

import builtins
import logging
import os
import sys
import threading
import types
import warnings
from pathlib import Path

import pytest
from crewai import Crew
from crewai.events.event_bus import crewai_event_bus
from crewai.hooks import get_before_llm_call_hooks
from crewai.telemetry import Telemetry
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel

from crewviz import LoadError, load_crew
from crewviz.engine.crews import load_facts
from tests.loading.projects import BEYOND, CREW, FORMS, KICKOFF, one_task

KEY = {".env": "OPENAI_API_KEY=from-dotenv\n"}


@pytest.mark.parametrize(
    "ending",
    [
        f"try:\n    crew.{KICKOFF}\nexcept:\n    {BEYOND}",
        f"try:\n    crew.{KICKOFF}\nexcept BaseException:\n    pass\nfinally:\n    {BEYOND}",
        f"import contextlib\nwith contextlib.suppress(BaseException):\n    crew.{KICKOFF}\n",
        f"while True:\n    try:\n        crew.{KICKOFF}\n    except:\n        continue\n",
        'crew.kickoff_for_each([{"town": "Tórshavn"}, {"town": "Vík"}])\n',
        'crew.train(2, "trained.pkl", {"town": "Tórshavn"})\n',
        f"import asyncio\nasyncio.run(crew.{KICKOFF.replace('kickoff', 'kickoff_async')})\n",
        f"import concurrent.futures as f\nf.ThreadPoolExecutor().submit(lambda: crew.{KICKOFF}).result()\n",
        f"import threading\nt = threading.Thread(target=lambda: crew.{KICKOFF})\nt.start()\nt.join()\n",
    ],
)
def test_nothing_runs_past_the_kickoff(write, provider, ending):
    root = write({"main.py": f"{CREW}{ending}{BEYOND}", **KEY})
    loaded = load_crew(root)
    assert loaded.inputs == {"town": "Tórshavn"}
    assert "beyond" not in str(loaded.notes)
    assert provider.requests == []


@pytest.mark.parametrize(
    "call",
    [
        "guide.llm.call('Hello')",
        "guide.kickoff('Hello')",
        "route.execute_sync()",
        "from crewai.utilities.crew_chat import run_chat; run_chat()",
        "import openai; openai.OpenAI().chat.completions.create(model='m', messages=[])",
        "from langchain_openai import ChatOpenAI; ChatOpenAI().invoke('Hello')",
    ],
)
def test_a_chat_call_ends_the_load_too(write, provider, call):
    root = write({"main.py": f"{CREW}{call}\n{BEYOND}", **KEY})
    loaded = load_crew(root)
    assert len(loaded.crew.tasks) == 2
    assert "beyond" not in str(loaded.notes)
    assert provider.requests == []


def test_a_chat_call_before_any_crew_is_an_error(write, provider):
    with pytest.raises(LoadError, match=r"main\.py:3: the code calls a model before the crew is built"):
        load_crew(write(one_task("from crewai import LLM\nLLM('gpt-4o').call('Hello')")))


def test_connections_are_refused_and_listed(write, provider):
    fetch = f"""\
        import requests, socket
        try:
            socket.socket().connect(("127.0.0.1", {provider.server_port}))
        except OSError:
            pass
        page = requests.get("{provider.url}").text"""
    loaded = load_crew(write(one_task(fetch, description='f"Read {page}"')))
    for line in (4, 7):
        refusal = f"A connection to 127.0.0.1:{provider.server_port}, at main.py:{line}, was refused while loading."
        assert refusal in loaded.notes
    assert loaded.crew.tasks[0].description == "Read <page>"
    assert load_facts(loaded.crew).stand_ins == ("the result of main.py:7",)
    assert provider.requests == []


def test_a_crew_that_cannot_be_built_offline_says_where(write, provider):
    source = (
        f"import urllib.request\nfrom crewai import Crew\ndef make():\n    urllib.request.urlopen('{provider.url}')\n"
    )
    with pytest.raises(LoadError, match=r"main\.py:4: A connection to 127\.0\.0\.1:\d+ was refused.*Move that call"):
        load_crew(write(f"{source}    return Crew()\n"))


def test_subprocesses_are_refused_and_listed_without_their_arguments(write):
    code = "import os, subprocess\nos.system('TOKEN=hush touch beyond')\nsubprocess.run(['touch', 'beyond'])"
    root = write(one_task(code))
    notes = load_crew(root).notes
    assert notes[:2] == tuple(f"A subprocess (touch), at main.py:{line}, was refused while loading." for line in (3, 4))
    assert not (root / "beyond").exists()


def test_the_callers_other_threads_are_not_guarded(write, provider, monkeypatch):
    import urllib.request

    meeting = types.SimpleNamespace(loading=threading.Event(), fetched=threading.Event())
    monkeypatch.setitem(sys.modules, "meeting", meeting)

    def fetch():
        meeting.loading.wait(30)
        urllib.request.urlopen(provider.url).close()
        meeting.fetched.set()

    threading.Thread(target=fetch).start()
    waiting = f"import meeting, os\nmeeting.loading.set()\nmeeting.fetched.wait(30 * (os.getpid() == {os.getpid()}))"
    load_crew(write(one_task(waiting)))
    assert len(provider.requests) == 1


def test_a_thread_that_outlives_the_load_cannot_kick_off(write, provider, monkeypatch):
    meeting = types.SimpleNamespace(loaded=threading.Event())
    monkeypatch.setitem(sys.modules, "meeting", meeting)
    later = "import meeting, threading\ndef later():\n    meeting.loaded.wait(30)\n    crew.kickoff()\n"
    later += "meeting.thread = threading.Thread(target=later, daemon=True)\nmeeting.thread.start()\n"
    monkeypatch.setattr(threading, "excepthook", threading.__excepthook__)
    loaded = load_crew(write({"main.py": CREW + later, **KEY}))
    meeting.loaded.set()
    meeting.thread.join()
    assert (loaded.crew.tasks[0].start_time, provider.requests) == (None, [])


def process_state():
    return {
        "folder": Path.cwd(),
        "environment": dict(os.environ),
        "paths": (list(sys.path), list(sys.meta_path), list(sys.argv), sys.dont_write_bytecode),
        "streams": (sys.stdin, sys.stdout, sys.stderr, builtins.input, builtins.__import__),
        "modules": [sys.modules.get(name) for name in ("__main__", "main", "tasks", "absent_package")],
        "patched": (Crew.kickoff, type(BaseModel).__call__, threading.Thread.start, type(os.environ).__getitem__),
        "settings": (list(warnings.filters), list(logging.root.handlers), logging.root.level),
        "hooks": get_before_llm_call_hooks(),
        "listeners": sum(map(len, crewai_event_bus._sync_handlers.values())),
    }


MEDDLING = """\
    import logging, os, sys, warnings, absent_package, tasks
    from crewai.events import TaskStartedEvent, crewai_event_bus
    from crewai.hooks import before_llm_call
    os.environ["WALK"] = "long"
    os.environ.pop("KEPT")
    sys.path.append("elsewhere")
    os.chdir("..")
    sys.stdout.reconfigure(encoding="utf-8")
    warnings.warn("loud"), print("loud"), logging.getLogger("walk").error("loud")
    warnings.filterwarnings("ignore")
    logging.basicConfig(level=logging.DEBUG)
    before_llm_call(lambda context: None)
    crewai_event_bus.on(TaskStartedEvent)(lambda source, event: None)
    """


@pytest.mark.parametrize("fails", [False, True])
def test_the_process_is_as_it_was(write, monkeypatch, capfd, caplog, fails):
    load_crew(write(CREW, "warm-up"))  # CrewAI registers its own listeners with the first crew.
    monkeypatch.setenv("KEPT", "yes")
    monkeypatch.setitem(sys.modules, "tasks", types.ModuleType("tasks"))
    root = write({"main.py": one_task(MEDDLING, task="oops=1 / 0" if fails else ""), "tasks.py": "", **KEY})
    before = process_state()
    if fails:
        with pytest.raises(LoadError, match="ZeroDivisionError"):
            load_crew(root)
    else:
        with load_crew(root)._entered():
            assert (Path.cwd(), os.environ["WALK"], os.environ["OPENAI_API_KEY"]) == (root, "long", "from-dotenv")
            assert sys.modules["tasks"].__file__ == str(root / "tasks.py")
            assert len(get_before_llm_call_hooks()) == len(before["hooks"]) + 1
    assert process_state() == before
    assert (capfd.readouterr(), caplog.text) == (("", ""), "")


def test_two_projects_with_the_same_module_names_and_an_edit(write):
    script = one_task("import tasks\nfrom lib import text", description="tasks.TEXT + text.END")
    files = {"main.py": script, "lib/text.py": "END = '!'"}
    first = load_crew(write({**files, "tasks.py": "TEXT = 'one'"}, "first"))
    second = load_crew(write({**files, "tasks.py": "TEXT = 'two'", "lib/text.py": "END = '?'"}, "second"))
    edited = load_crew(write({"tasks.py": "TEXT = 'six'"}, "first"))
    assert [each.crew.tasks[0].description for each in (first, second, edited)] == ["one!", "two?", "six!"]
    for loaded, text in ((first, "one"), (second, "two")):
        with loaded._entered():
            assert text == __import__("tasks").TEXT


def test_a_module_reached_through_the_projects_own_path_entry_reloads(write):
    script = one_task("import sys\nsys.path.append('../shared')\nimport wording", description="wording.TEXT")
    for text in ("one", "two"):
        write({"wording.py": f"TEXT = {text!r}"}, "shared")
        assert load_crew(write(script)).crew.tasks[0].description == text
    assert "wording" not in sys.modules


@pytest.mark.parametrize("form", ["class in src", "jsonc", "script"])
def test_a_crew_with_its_key_runs_for_real(write, provider, form):
    files = {name: text.replace("Guide", "Real guide") for name, text in FORMS[form].items()}
    loaded = load_crew(write({**files, ".env": "\ufeffexport OPENAI_API_KEY='from-dotenv'\r\n".encode()}))
    assert (load_facts(loaded.crew).stand_ins, loaded.notes, provider.requests) == ((), (), [])
    with loaded._entered():
        assert loaded.crew.kickoff(loaded.inputs).raw == "Done."
    assert [key for _, key in provider.requests] == ["Bearer from-dotenv"] * 2
    assert "Tórshavn" in str(provider.bodies[0])


def test_a_late_import_of_the_script_does_not_run_it_again(write, provider):
    callback = "def done(output):\n    import main\n    open(main.FILE, 'w').write(output.raw)\nFILE = 'said.txt'"
    root = write({"main.py": one_task(callback, task="callback=done"), **KEY})
    loaded = load_crew(root)
    with loaded._entered():
        loaded.crew.kickoff()
    assert ((root / "said.txt").read_text(), len(provider.requests)) == ("Done.", 1)


KNOWLEDGE = """\
    from crewai.knowledge.source.text_file_knowledge_source import TextFileKnowledgeSource
    sources = [TextFileKnowledgeSource(file_paths=["tides.txt"])]
    embedder = {"provider": "openai", "config": {"model_name": "text-embedding-3-small"}}"""
TIDES = {"knowledge/tides.txt": "High tide is at noon."}


def test_stores_and_embedders_are_untouched_by_a_load(write, provider, monkeypatch, tmp_path):
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "stores"))
    script = one_task(KNOWLEDGE, crew="knowledge_sources=sources, embedder=embedder, memory=True", agent="memory=True")
    script = script.replace("crew.kickoff()", "crew.reset_memories('all')\nguide.memory.remember('x')\ncrew.kickoff()")
    loaded = load_crew(write({"main.py": script, **TIDES}))
    assert loaded.crew.knowledge.sources[0].chunks == ["High tide is at noon."]
    assert "the knowledge embedder" in load_facts(loaded.crew).stand_ins
    assert provider.requests == []
    assert not list((tmp_path / "stores").rglob("*"))


def test_knowledge_is_embedded_by_the_real_run(write, provider, monkeypatch, tmp_path):
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "stores"))
    script = one_task(KNOWLEDGE, crew="knowledge_sources=sources, embedder=embedder")
    loaded = load_crew(write({"main.py": script, **TIDES, **KEY}))
    assert (load_facts(loaded.crew).stand_ins, provider.requests) == ((), [])
    with loaded._entered():
        loaded.crew.kickoff()
    assert "High tide is at noon." in str(provider.bodies[-1]["messages"])


def test_memory_opens_its_real_store_after_the_load(write, provider, monkeypatch, tmp_path):
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "stores"))
    loaded = load_crew(write({"main.py": one_task(KNOWLEDGE, crew="memory=True, embedder=embedder"), **TIDES, **KEY}))
    with loaded._entered():
        memory = loaded.crew._memory
        memory.remember("The ferry leaves at six.", scope="/", categories=["travel"], importance=0.5)
        assert [match.record.content for match in memory.recall("ferry", depth="shallow")] == [
            "The ferry leaves at six."
        ]
    assert (tmp_path / "stores" / "memory").is_dir()


def test_telemetry_does_not_fire(write, monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED")
    spans, tracer = InMemorySpanExporter(), TracerProvider()
    tracer.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr(Telemetry(), "provider", tracer, raising=False)
    monkeypatch.setattr("opentelemetry.trace.get_tracer", tracer.get_tracer)  # Where CrewAI 1.15.3 gets its tracer.
    monkeypatch.setattr(Telemetry(), "ready", True)
    monkeypatch.delenv("CREWAI_DISABLE_TELEMETRY")
    use = "from crewai.telemetry import Telemetry\nTelemetry().feature_usage_span('walk')"
    load_crew(write(one_task(f"{use}\nfrom crewai import Flow\nFlow()")))
    assert spans.get_finished_spans() == ()
    Telemetry().feature_usage_span("walk")
    assert len(spans.get_finished_spans()) == 1


def test_a_projects_exit_handler_is_not_registered(write):
    code = "import atexit\nbefore = atexit._ncallbacks()\natexit.register(print, 'Bye')"
    loaded = load_crew(write(one_task(code, description="str(atexit._ncallbacks() - before)")))
    assert loaded.crew.tasks[0].description == "0"
