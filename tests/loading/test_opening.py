"""Projects that are awkward to open: large, climbing, old, or looping."""

import runpy

import pytest

import crewviz
from crewviz.loading.find.python_file import PythonFile
from crewviz.loading.find.survey import Survey
from tests.loading.projects import CREW, one_task

FLOW = """\
import itertools, os, time
from crewai.flow import Flow, start
from crewviz import ScriptedLLM
class Job(Flow):
    @start()
    {kind} work(self):
        llm, number, queue = ScriptedLLM(output_tokens=3), 0, list(range(120))
        {loop}
if __name__ == "__main__":
    {main}
"""


def flow(loop="llm.call('Hi')", main="Job().kickoff()", kind="def"):
    return FLOW.format(loop=loop, main=main, kind=kind)


def test_the_survey_reads_each_modules_imports_a_few_times_however_many_there_are(write, monkeypatch):
    parts = {f"app/part{number}.py": "import app.hub  # of the crew" for number in range(60)}
    hub = "import app.crew\n" + "".join(f"import app.part{number}\n" for number in range(60))
    root = write({**parts, "app/hub.py": hub, "app/crew.py": CREW, "main.py": "from app.hub import *\ncrew.kickoff()"})
    read, imports = [], PythonFile.imports
    monkeypatch.setattr(PythonFile, "imports", lambda file: read.append(file) or imports(file))
    assert Survey(root).plan(None).entry.file == root / "main.py"
    assert len(read) < 5 * len(parts)


def test_a_program_that_ends_in_a_hard_exit(write):
    root = write(flow(main="os.getenv('COMMAND', 'x') == 'book' and Job().kickoff(); os._exit(2)"))
    assert len(crewviz.rehearse(root).calls) == 1


def test_a_relative_import_from_above_the_folder(write):
    files = {
        "shop/teams/__init__.py": "",
        "shop/teams/baking/__init__.py": "",
        "shop/teams/baking/crew.py": one_task("from ...words import TEXT", description="TEXT"),
        "shop/words.py": "TEXT = 'Bake.'",
    }
    assert crewviz.load_crew(write(files) / "shop/teams/baking").crew.tasks[0].description == "Bake."


def test_a_stand_ins_attribute_is_text(write):
    code = "from absent_scraper import fetch\nbook = ', '.join(page.body for page in fetch('recipes'))"
    assert (
        crewviz.load_crew(write(one_task(code, description="book"))).crew.tasks[0].description
        == "<absent_scraper.fetch.body>"
    )


def test_an_old_subclass_of_llm_gets_a_stand_in_and_its_true_cause(write):
    code = "from crewai import LLM\nclass House(LLM):\n    def __init__(self, client):\n        self.client = client"
    notes = crewviz.rehearse(write(one_task(code, agent="llm=House(client=1)"))).notes
    assert any("House, a subclass of LLM" in note and "BaseLLM" in note for note in notes)


@pytest.mark.parametrize(
    ("code", "says"),
    [
        (
            "from pydantic_settings import BaseSetting\nclass Options(BaseSetting): ...\no = Options()\no.harbour",
            "no `BaseSetting`, which main.py:2 imports. Did you mean `BaseSettings`",
        ),
        ("from crewai import Pipeline", "`Pipeline` has been removed from CrewAI. Chain crews with a `Flow`"),
        ("from crewai import Orchestra", "has no `Orchestra`: if this code once ran, it has been removed"),
        ("import crewai.orchestra", "has no `orchestra`: if this code once ran, it has been removed"),
        ("from crewai import Proces", "Did you mean `Process`"),
    ],
)
def test_an_import_that_fails_is_named(write, code, says):
    with pytest.raises(crewviz.LoadError, match=says):
        crewviz.load_crew(write(one_task(code)))


@pytest.mark.parametrize("handler", ["except Exception", "except"])
def test_an_optional_import_takes_its_own_way_round(write, handler):
    code = f"try:\n    import absent_keyboard\n{handler}:\n    absent_keyboard = None"
    loaded = crewviz.load_crew(write(one_task(code, description="str(absent_keyboard)")))
    assert loaded.crew.tasks[0].description == "None"


@pytest.mark.parametrize(
    "loop",
    [
        "for number in queue: llm.call(f'Letter {number}'); time.sleep(1)",
        "while queue: llm.call(f'Letter {queue.pop()}'); time.sleep(1)",
        "while number < 120: number += 1; llm.call('The same again')",
    ],
)
def test_a_loop_that_makes_progress_runs_to_its_end(tmp_path, monkeypatch, loop):
    monkeypatch.setattr("crewviz.loading.guards.waits._PATIENCE_SECONDS", 0)
    (tmp_path / "job.py").write_text(flow(loop))
    assert len(crewviz.rehearse(runpy.run_path(str(tmp_path / "job.py"))["Job"]).calls) == 120


@pytest.mark.parametrize(
    ("kind", "loop"),
    [
        ("def", "while 'APPROVED' not in llm.call(f'Attempt {number}'): number += 1"),
        ("def", "for number in itertools.count(): llm.call('Again')"),
        ("async def", "while True: await __import__('asyncio').to_thread(llm.call, 'Again')"),
    ],
)
def test_a_loop_that_never_ends_is_cut(write, kind, loop):
    with pytest.raises(crewviz.RunFailed, match="A loop in work has asked 100 times") as failure:
        crewviz.rehearse(write(flow(loop, kind=kind)))
    assert len(failure.value.run.calls) < 102
