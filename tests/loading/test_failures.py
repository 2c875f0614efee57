"""A project that cannot be loaded names the file, the line and the cure."""

import pytest

from crewviz import LoadError, load_crew
from crewviz.engine.crews import load_facts
from crewviz.model.outline import MisspeltContext
from tests.loading.projects import (
    AGENTS_YAML,
    CREW,
    CREW_CLASS,
    CREW_JSONC,
    FORMS,
    IMPORTS,
    TASKS_YAML,
    crew_class,
    factory,
    notebook,
    one_task,
)


def failure(path):
    with pytest.raises(LoadError) as raised:
        load_crew(path)
    return str(raised.value)


def yaml_project(kind, tasks):
    return (
        crew_class(tasks=tasks) if kind == "class" else {"config/agents.yaml": AGENTS_YAML, "config/tasks.yaml": tasks}
    )


@pytest.mark.parametrize("kind", ["class", "alone"])
@pytest.mark.parametrize(
    ("old", "new", "line", "cure"),
    [
        ("[route]", "None", 9, "write `context: []`"),
        ("[route]", "[None]", 9, "write `context: []`"),
        ("[route]", "route", 9, "Write `context: [route]`"),
        ("[route]", "Use the route from before.", 9, "Other text belongs in `description`"),
        ("[route]", "[rout]", 9, "Did you mean `route`?"),
        ("[route]", "[{a: b}]", 9, "Choose from: route, leaflet"),
        ("[route]", "[leaflet]", 9, "loop (leaflet -> leaflet)"),
        ("agent: guide\n  context", "agent: giude\n  context", 8, "Did you mean `guide`?"),
        ("Write the leaflet.", "Write: the leaflet.", 6, "in quotes"),
        ("Write the leaflet.", "{town} in brief", 6, "in quotes"),
        (" Write the leaflet.", "", 6, "`description`"),
        ("  description: Write the leaflet.\n", "", 5, "`description`: Field required"),
        ("context: [route]", "markdown: perhaps", 9, "`markdown`"),
        (": Write the", ":\xa0Write the", 7, "no-break space on line 6"),
        ("context: [route]", "context:[route]", 9, "Write `context: [route]`"),
        ("description: Write the", "description:Write the", 6, "a space after a key's colon"),
        ("  context", "\tcontext", 9, "Indent with spaces"),
        ("  context: [route]", "context:", 9, "Indent each entry's keys"),
    ],
)
def test_a_mistake_in_tasks_yaml(write, kind, old, new, line, cure):
    message = failure(write(yaml_project(kind, TASKS_YAML.replace(old, new))))
    assert message.startswith(f"config/tasks.yaml:{line}: ")
    assert cure in message


@pytest.mark.parametrize("kind", ["class", "alone"])
def test_a_context_that_runs_later(write, kind):
    tasks = TASKS_YAML.replace("  context: [route]\n", "").replace("leaflet:", "  context: [leaflet]\nleaflet:")
    message = failure(write(yaml_project(kind, tasks)))
    assert message.startswith("config/tasks.yaml:5: the `context` of `route` names `leaflet`, which comes later.")


def test_a_context_whose_method_comes_later(write):
    swapped = CREW_CLASS.replace("route", "TEMP").replace("leaflet", "route").replace("TEMP", "leaflet")
    message = failure(write({**crew_class(), "crew.py": swapped}))
    assert message.startswith("config/tasks.yaml:9: the `context` of `leaflet` names `route`, which comes later.")
    assert "order of their methods" in message


@pytest.mark.parametrize("kind", ["class", "alone"])
@pytest.mark.parametrize("nothing", ["", "null", "[]"])
def test_the_spellings_of_no_context(write, kind, nothing):
    assert load_crew(write(yaml_project(kind, TASKS_YAML.replace("[route]", nothing)))).crew.tasks[1].context in (
        None,
        [],
    )


@pytest.mark.parametrize("kind", ["class", "alone"])
@pytest.mark.parametrize("key", ["contxt", "Context", "contexts", "conetxt", "context_tasks"])
def test_a_misspelt_context_key_is_kept_for_a_finding(write, kind, key):
    loaded = load_crew(write(yaml_project(kind, TASKS_YAML.replace("context:", f"{key}:") + "  comment: fine\n")))
    assert load_facts(loaded.crew).misspelt_context == (MisspeltContext(1, key, "config/tasks.yaml:9"),)


def test_a_misspelt_context_argument(write):
    loaded = load_crew(write(CREW.replace("context=", "contex=")))
    assert load_facts(loaded.crew).misspelt_context == (MisspeltContext(1, "contex", "main.py:4"),)


def test_yaml_that_the_project_reads_itself(write):
    source = CREW.replace("crew =", "import yaml\nTask(config=yaml.safe_load(open('t.yaml', 'rb'))['leaflet'])\ncrew =")
    message = failure(write({"main.py": source, "t.yaml": TASKS_YAML.replace("[route]", "None")}))
    assert message.startswith("t.yaml:9: YAML reads `context: None`")
    assert failure(write({"t.yaml": "a: b: c"})).startswith("t.yaml:1: this is not valid YAML")


@pytest.mark.parametrize(
    ("old", "new", "line", "cure"),
    [
        ('["route"]', '["rout"]', 11, "Did you mean `route`?"),
        ('["route"]', '"route"', 11, '"context": ["a_task"]'),
        ('"context"', '"contxt"', 11, "Did you mean `context`?"),
        ('"A leaflet.",', '"A leaflet."', 10, "missing comma"),
        ('["guide"]', '["giude"]', 3, "giude"),
        ('      "agent": "guide",\n', "\n", 8, "Agent is missing"),
        ('"context": ["route"]', '"tools": [3]', 11, "tool definitions"),
        ('"context": ["route"]', '/* { "tools"\n */ "tools": 3', 12, "must be a list"),
        ('["route"]', '["leaflet"]', 11, "earlier tasks"),
        ('"tasks": [\n', '"tasks": [\n"route",', 5, "must be an object"),
        ('"agent": "guide"', '"agent": "guide", "async_execution": true', 4, "at most one asynchronous task"),
        ('{"town": "Tórshavn"}', '["town"]', 14, "must be an object"),
    ],
)
def test_a_mistake_in_crew_jsonc(write, old, new, line, cure):
    message = failure(write({**FORMS["jsonc"], "crew.jsonc": CREW_JSONC.replace(old, new)}))
    assert message.startswith(f"crew.jsonc:{line}: ")
    assert cure in message


@pytest.mark.parametrize(
    ("files", "start"),
    [
        ({"walks.py": f"{CREW}if crew\n"}, "walks.py:6: syntax error in `if crew`"),
        ({"walks.py": f"import words\n{CREW}", "words.py": "\nx = (\n"}, "words.py:2: syntax error"),
        ({**crew_class(), "main.py": "def run(:\n"}, "main.py:1: syntax error"),
        ({"a.ipynb": notebook("\n%ls\nx = = 1", CREW)}, "a.ipynb, cell 2, line 3: syntax error"),
        ({"a.ipynb": notebook("x = 1\nmissing", CREW)}, "a.ipynb, cell 2, line 2: NameError"),
        ({"walks.py": f"import lib.gone\n{CREW}", "lib/here.py": ""}, "walks.py:1: ModuleNotFoundError"),
        ({"walks.py": f"from crewai import Gone\n{CREW}"}, "walks.py:1: ImportError"),
        ({"walks.py": f"import sys\nsys.exit('No')\n{CREW}"}, "walks.py:2: the program exits"),
        ({"walks.py": CREW.replace("[route])", "route)")}, "walks.py:4: `context` must be a list"),
        ({"walks.py": CREW.replace("[route])", "['route'])")}, "walks.py:4: `context` must be a list of tasks, and"),
        ({"walks.py": CREW.replace("[route])", "[print])")}, "walks.py:4: `context` must be a list of tasks, and"),
        ({"agents.yaml": "agents:\n  guide: {}", "tasks.yaml": "tasks:\n  route: {}"}, "agents.yaml:1: Agent(...)"),
        ({"walks.py": CREW.replace('role="Guide"', "role=[]")}, "walks.py:2: Agent(...) was refused: `role`"),
    ],
)
def test_a_mistake_in_python(write, files, start):
    assert failure(write(files)).startswith(start)


def test_an_error_that_the_script_swallows_is_reported(write):
    body = "".join(f"    {line}\n" for line in one_task("open('brief.txt')").splitlines())
    message = failure(write(f"try:\n{body}except Exception as error:\n    print(error)\n"))
    assert message.startswith("main.py:3: FileNotFoundError")


def test_a_broken_draft_beside_the_crew_is_only_a_note(write):
    loaded = load_crew(write({"walks.py": CREW, "draft.py": "crew = Crew(("}))
    assert loaded.notes[0].startswith("A file was passed over. draft.py:1: syntax error")


@pytest.mark.parametrize(
    "line",
    [
        "from crewai.memory import LongTermMemory",
        "from crewai.memory.short_term.short_term_memory import ShortTermMemory",
        "from crewai.memory.storage.rag_storage import RAGStorage",
        "import crewai.memory.entity.entity_memory",
    ],
)
def test_removed_memory_classes_name_their_replacement(write, line):
    message = failure(write(one_task(line)))
    assert message.startswith("main.py:2: ")
    assert "has been removed from CrewAI" in message
    assert "Memory(" in message


def test_paths_that_hold_no_crew(write):
    root = write(
        {"notes.txt": "", "plain.py": "raise SystemExit('It ran')", "a/agents.yaml": AGENTS_YAML, "b/c.ipynb": "{"}
    )
    assert "Did you mean `plain.py`?" in failure(root / "plan.py")
    assert "not a kind of file" in failure(root / "notes.txt")
    assert "No crew was found" in failure(root / "plain.py")
    assert "half of a crew" in failure(root / "a/agents.yaml")
    assert "c.ipynb:1: the notebook is not valid JSON" in failure(root / "b/c.ipynb")
    assert "takes the path" in failure(None)
    assert "cannot be opened" in failure("a\0b")


def test_a_file_in_a_legacy_encoding(write):
    message = failure(write({**crew_class(), "config/agents.yaml": AGENTS_YAML.encode("cp1252")}))
    assert message.endswith("agents.yaml:4: this is not UTF-8 text. Save the file as UTF-8.")
    declared = load_crew(write({"walks.py": f"# coding: cp1252\n{CREW}".encode("cp1252")}, "declared"))
    assert "café" in declared.crew.agents[0].backstory


def test_a_method_that_crewai_has_renamed(write):
    message = failure(write(CREW.replace("crew =", "route.execute()\ncrew =")))
    assert message.startswith("main.py:5: AttributeError")
    assert "Did you mean `execute_sync`?" in message


@pytest.mark.parametrize("complaint", ["f'No {folder}'", "'No maps'"])
def test_a_variable_whose_stand_in_will_not_do_is_named(write, complaint):
    check = f"    if not os.path.isdir(folder):\n        raise ValueError({complaint})\n"
    walks = f"import os\n{IMPORTS}" + factory(parameters="folder=''").replace(":\n", f":\n{check}", 1)
    main = "import os\nfrom walks import make_crew\nmake_crew(os.environ['MAP_DIR']).kickoff()"
    assert "Set MAP_DIR in the environment or in .env" in failure(write({"walks.py": walks, "main.py": main}))


@pytest.mark.parametrize(
    ("script", "blamed"),
    [
        (one_task("import json\njson.loads(kit.page())"), "<kit>"),
        (one_task("page = kit.page()\nif len(page) < 99:\n    raise ValueError"), "<kit.page>"),
        (one_task("from pydantic import BaseModel\nclass A(BaseModel): n: list\nA(n=input())"), "<input>"),
        (one_task("page = kit.page()\n1 / 0"), None),
        (one_task(agent="tools=[kit.Search()]").replace("agent=guide,", ""), None),
    ],
)
def test_a_stand_in_is_blamed_only_when_the_failing_code_got_it(write, script, blamed):
    message = failure(write(f"import kit\n{script}"))
    assert "stand-in" not in message if blamed is None else blamed in message.partition("got the stand-in")[2]


@pytest.mark.parametrize("text", ["", "# To do\n"])
def test_an_empty_tasks_file(write, text):
    message = failure(write(crew_class(tasks=text)))
    assert message.startswith("config/tasks.yaml:1: the file has no entries, and crew.py:12 needs `route`")
    own = f"import yaml\nyaml.safe_load(open('tasks.yaml'))['route']\n{CREW}"
    assert failure(write({"main.py": own, "tasks.yaml": text}, "own")).startswith("tasks.yaml:1: the file has no")


def test_a_tasks_file_that_lacks_an_entry_or_is_not_there(write):
    root = write({**crew_class(), "crew.py": CREW_CLASS.replace('["leaflet"]', '["leaflets"]')})
    assert "Did you mean `leaflet`?" in failure(root)
    (root / "config/tasks.yaml").unlink()
    assert "there is no config/tasks.yaml" in failure(root)
