"""Every way of keeping a crew on disk gives the same crew."""

import asyncio
import codecs
import pickle
from datetime import datetime

import pytest

from crewviz import LoadError, load_crew
from crewviz.engine.crews import load_facts
from crewviz.loading.failures import SeveralCrews
from tests.loading.projects import (
    BEYOND,
    CREW,
    FORMS,
    IMPORTS,
    KICKOFF,
    NEW_CREW,
    PARTS,
    WITHOUT_INPUTS,
    crew_class,
    factory,
    notebook,
    one_task,
)
from tests.support.scaffold import scaffold, scaffold_flow

TOWN = {"town": "Tórshavn"}
SAVED = {
    "clean": str.encode,
    "windows": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


def assert_is_the_walk(loaded):
    route, leaflet = loaded.crew.tasks
    assert (route.description, leaflet.description) == ("Find a route round {town}.", "Write the leaflet.")
    assert leaflet.context == [route]
    assert route.agent.backstory == "Knows the café by the harbour."
    assert route.output is None


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", FORMS)
def test_each_form_loads_silently_and_leaves_no_file(write, capfd, form, saved):
    root = write({name: SAVED[saved](text) for name, text in FORMS[form].items()}, "mes équipes [1]/la promenade")
    files = set(root.rglob("*"))
    loaded = load_crew(root)
    assert_is_the_walk(loaded)
    assert loaded.inputs == ({} if form in WITHOUT_INPUTS else TOWN)
    assert load_facts(loaded.crew).stand_ins == ()
    assert set(root.rglob("*")) == files
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("form", "file"),
    [
        ("class in src", "src/walks/main.py"),
        ("class in src", "src/walks/crew.py"),
        ("class in src", "src/walks"),
        ("class in src", "pyproject.toml"),
        ("class with relative imports", "src/walks/main.py"),
        ("flat class", "crew.py"),
        ("jsonc", "crew.jsonc"),
        ("jsonc", "agents/guide.jsonc"),
        ("yaml alone", "config/agents.yaml"),
        ("yaml alone", "config/tasks.yaml"),
        ("factory", "walks.py"),
        ("script", "walks.py"),
        ("notebook", "walks.ipynb"),
        ("flow", "src/tour/main.py"),
    ],
)
def test_one_file_of_a_project_opens_its_crew(write, monkeypatch, form, file):
    root = write(FORMS[form])
    monkeypatch.chdir(root.parent)
    loaded = load_crew(f"{root.name}/{file}")
    assert_is_the_walk(loaded)
    assert loaded.inputs == ({} if form in WITHOUT_INPUTS else TOWN)
    assert loaded.path == root / file
    assert "beyond" not in str(loaded.notes)


@pytest.mark.parametrize("name", ["01 first crew.py", "crew.v2.py", "crewai.py", "email.py"])
@pytest.mark.parametrize("form", ["module", "factory", "script"])
def test_a_file_may_have_a_name_that_cannot_be_imported(write, form, name):
    assert_is_the_walk(load_crew(write({name: FORMS[form]["walks.py"]})))


@pytest.mark.parametrize("form", ["async script", "notebook"])
def test_async_code_loads_inside_a_running_loop(write, form):
    async def cell():
        loop = asyncio.get_running_loop()
        loaded = load_crew(write(FORMS[form]))
        assert asyncio.get_running_loop() is loop
        return loaded

    assert asyncio.run(cell()).inputs == TOWN


def test_the_default_scaffold_loads_with_no_key(tmp_path):
    loaded = load_crew(scaffold(tmp_path, classic=False))
    assert [task.name for task in loaded.crew.tasks] == ["research_task"]
    assert loaded.crew.memory is True
    assert loaded.notes == ("OPENAI_API_KEY is not set. A rehearsal does not need it; a real run may.",)
    assert repr(loaded) == "<LoadedCrew 'demo_crew': 1 task, 1 agent, 1 note>"


def test_the_classic_scaffold_loads_with_the_inputs_that_main_computes(tmp_path):
    loaded = load_crew(scaffold(tmp_path, classic=True))
    assert [task.name for task in loaded.crew.tasks] == ["research_task", "reporting_task"]
    assert loaded.inputs == {"topic": "AI LLMs", "current_year": str(datetime.now().year)}


def test_the_flow_scaffold_gives_its_crew(tmp_path):
    loaded = load_crew(scaffold_flow(tmp_path))
    assert (loaded.crew.name, loaded.inputs) == ("ContentCrew", {"topic": "AI Agents"})


def test_a_crew_built_inside_a_flow_step(write):
    step = factory("plan", "self").replace(f"return {NEW_CREW}", f"{NEW_CREW}.{KICKOFF}")
    body = "".join(f"    {line}\n" for line in ["@start()", *step.splitlines()])
    loaded = load_crew(
        write(f"{IMPORTS}from crewai.flow import Flow, start\nclass Tour(Flow):\n{body}Tour().kickoff()")
    )
    assert_is_the_walk(loaded)
    assert loaded.inputs == TOWN


def test_a_timed_kickoff_in_a_notebook_is_still_the_stop(write):
    root = write({"a.ipynb": notebook(CREW, f"%time result = crew.{KICKOFF}", BEYOND)})
    loaded = load_crew(root)
    assert loaded.inputs == TOWN
    assert "beyond" not in str(loaded.notes)


def test_lines_of_a_prompt_that_look_like_magics_are_kept(write):
    cell = "%pip install x\n" + one_task(description='"""Count.\n% of walkers\n! Be brief\nls the sights\n%time it"""')
    loaded = load_crew(write({"a.ipynb": notebook(cell)}))
    assert loaded.crew.tasks[0].description == "Count.\n% of walkers\n! Be brief\nls the sights\n%time it"


def test_a_factory_gets_visible_stand_ins_for_its_arguments(write):
    source = IMPORTS + factory(parameters="town, days: int, *, pace='slow'").replace(
        '"Find a route round {town}."', 'f"{town}, {days + 1} days, {pace}"'
    )
    loaded = load_crew(write({"walks.py": source}))
    assert loaded.crew.tasks[0].description == "<town>, 2 days, slow"
    assert load_facts(loaded.crew).stand_ins == ("argument town", "argument days")


def test_a_click_command_that_builds_the_crew(write):
    command = "import click\n@click.command()\n@click.argument('town')\n" + factory("main", "town")
    command = command.replace(f"return {NEW_CREW}", f"{NEW_CREW}.kickoff({{'town': town}})")
    assert load_crew(write(f"{IMPORTS}{command}if __name__ == '__main__':\n    main()\n")).inputs == {"town": "<town>"}


def test_a_main_that_fails_still_gives_its_written_inputs(write):
    main = f"from crew import Walks\ndef run():\n    open('brief.txt')\n    Walks().crew().{KICKOFF}\n"
    loaded = load_crew(write({**crew_class(), "main.py": main}))
    assert loaded.inputs == TOWN
    assert "main.py:3: FileNotFoundError" in loaded.notes[0]


def test_a_server_under_the_main_guard_is_not_started(write):
    source = f"{IMPORTS}import uvicorn\n{factory()}def run():\n    make_crew().kickoff()\n"
    root = write(f"{source}if __name__ == '__main__':\n    {BEYOND}    uvicorn.run(None)\n")
    assert_is_the_walk(loaded := load_crew(root))
    assert "beyond" not in str(loaded.notes)


def test_environments_and_tests_are_not_searched(write):
    others = {"env/pyvenv.cfg": "", "env/a.py": CREW, "tests/b.py": CREW, "test_c.py": CREW, ".old/d.py": CREW}
    assert_is_the_walk(load_crew(write({"walks.py": CREW, **others})))


def test_several_crews_are_listed_and_each_choice_loads(write):
    files = {**crew_class("a/"), **crew_class("b/", name="Hikes"), "c.py": IMPORTS + factory(), "d.py": CREW}
    root = write({**files, "e.py": CREW, "f.ipynb": notebook(CREW)})
    with pytest.raises(SeveralCrews, match="Walks, Hikes") as raised:
        load_crew(root)
    assert raised.value.choices == ("make_crew", "d.py:crew", "e.py:crew", "f.ipynb:crew", "Walks", "Hikes")
    assert pickle.loads(pickle.dumps(raised.value)).choices == raised.value.choices
    for choice in raised.value.choices:
        assert_is_the_walk(load_crew(root, choice))
    assert load_crew(root, "Hikes").crew.name == "Hikes"
    with pytest.raises(LoadError, match=r"no crew named 'Hike'\. Did you mean `Hikes`"):
        load_crew(root, "Hike")


def test_a_script_means_the_crew_that_it_kicks_off_unless_another_is_named(write):
    second = factory("second").replace("Crew(", "Crew(name='two', ")
    file = (
        write(f"{IMPORTS}{factory('first')}{second}second().{KICKOFF}\nfirst().kickoff({{'town': 'Vík'}})") / "main.py"
    )
    assert (load_crew(file).crew.name, load_crew(file).inputs) == ("two", TOWN)
    assert (load_crew(file, "first").crew.name, load_crew(file, "first").inputs) == ("crew", {"town": "Vík"})


def indented(code):
    return "".join(f"    {line}\n" for line in code.splitlines())


@pytest.mark.parametrize(
    "main",
    [
        f"from crew import Walks as Mine\ndef run():\n    Mine().crew().{KICKOFF}",
        f"from crew import Walks as Mine\ndef begin():\n    Mine().crew().{KICKOFF}",
        f"from crew import Walks\ndef go(given):\n    Walks().crew().kickoff(given)\ndef run():\n    go({TOWN})",
        "from crew import Walks\ndef begin():\n    Walks().crew().kickoff(inputs=dict(town='Tórshavn'))",
    ],
    ids=["alias", "alias, not run", "helper", "dict()"],
)
def test_the_inputs_in_main_however_they_are_written(write, main):
    assert load_crew(write({**crew_class(), "main.py": main})).inputs == TOWN


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_handler_that_streams_its_progress(write, kind):
    body = indented(f"yield 'Working'\n{PARTS}yield {NEW_CREW}.{KICKOFF}\n{BEYOND}")
    root = write({"app.py": f"{IMPORTS}{kind} answer():\n{body}"})
    loaded = load_crew(root)
    assert loaded.inputs == TOWN
    assert "beyond" not in str(loaded.notes)


def test_a_flow_whose_state_is_a_dict(write):
    step = indented(f"{PARTS}{NEW_CREW}.kickoff({{'town': self.state['town']}})")
    body = indented(f"@start()\ndef plan(self):\n{step}")
    loaded = load_crew(write(f"{IMPORTS}from crewai.flow import Flow, start\nclass Tour(Flow):\n{body}"))
    assert loaded.inputs == {"town": "<town>"}


def test_a_flow_whose_earlier_step_writes_the_input(write):
    files = dict(FORMS["flow"])
    main = files["src/tour/main.py"].replace('str = "Tórshavn"', 'str = ""')
    earlier = "    def choose(self):\n        self.state.town = 'Tórshavn'\n    @start()"
    assert load_crew(write({**files, "src/tour/main.py": main.replace("    @start()", earlier)})).inputs == TOWN


def test_a_script_that_fails_between_its_crew_and_its_kickoff(write):
    loaded = load_crew(write(f"{CREW}crew.kickoff({{'town': open('town.txt').read()}})"))
    assert_is_the_walk(loaded)
    assert "main.py:6: FileNotFoundError" in loaded.notes[0]


@pytest.mark.parametrize("status", ["", "1"])
def test_a_script_that_exits_for_want_of_arguments_has_its_crew_built_directly(write, status):
    main = f"import sys\nif len(sys.argv) != 2:\n    sys.exit({status})\nfrom crew import crew\ncrew.{KICKOFF}"
    loaded = load_crew(write({"main.py": main, "crew.py": CREW}))
    assert_is_the_walk(loaded)
    assert "main.py did not reach its kickoff" in loaded.notes[0]


def test_inputs_that_come_whole_from_a_request(write):
    body = indented(f"{PARTS}return {NEW_CREW}.kickoff(inputs=request.model_dump())")
    assert load_crew(write(f"{IMPORTS}def answer(request):\n{body}")).inputs == {"town": "<town>"}


def test_a_name_that_is_not_text(write):
    with pytest.raises(LoadError, match="as text"):
        load_crew(write(CREW), name=["crew"])
