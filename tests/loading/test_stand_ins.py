"""What is missing is stood in for and listed; old spellings load with a note."""

import sys

import pytest
from crewai import BaseLLM

from crewviz import LoadError, load_crew
from crewviz.engine.crews import load_facts
from tests.loading.projects import CREW_CLASS, FORMS, GUIDE_JSONC, IMPORTS, crew_class, one_task


def said(loaded, *words):
    return any(all(word in note for word in words) for note in loaded.notes)


def tool_names(loaded):
    return [tool.name for tool in loaded.crew.agents[0].tools]


def test_tools_from_missing_packages(write):
    imports = '''\
        from crewai_tools import SerperDevTool
        from langchain.agents import Tool, load_tools
        from langchain.tools import BaseTool, tool
        import absent_kit.search as search
        class Tides(BaseTool):
            name = "tides"
            description = "Looks up the tide."
        class Kit:
            @tool("Measure a path")
            def measure(path: str):
                """Gives its length."""
        '''
    tools = "[SerperDevTool(), Tool(name='maps', func=len), Tides(), Kit.measure, search.Web().run] + load_tools(['a'])"
    loaded = load_crew(write(one_task(imports, agent=f"tools={tools}")))
    assert tool_names(loaded) == ["SerperDevTool", "maps", "tides", "Measure a path", "Web", "load_tools"]
    assert load_facts(loaded.crew).is_partial
    assert {"package crewai_tools", "package langchain", "tool SerperDevTool"} <= set(load_facts(loaded.crew).stand_ins)
    assert said(loaded, "SerperDevTool", "lower bounds")
    assert "crewai_tools" not in sys.modules
    with pytest.raises(LoadError, match="stand-in"):
        loaded.crew.agents[0].tools[0].run()


def test_the_many_uses_of_a_missing_package(write):
    uses = """\
        from typing import Optional
        import absent_ui as ui, google.absent_ai as genai
        from absent_frames import *
        from absent_errors import QuotaError
        from pydantic import BaseModel
        genai.configure(key=ui.secrets["KEY"])
        ui.title("Walks")
        left, right = ui.columns(2)
        with left, ui.spinner("..."):
            town = ui.text_input("Town")
        class Table(BaseModel):
            rows: Optional[Frame] = None
            more: ui.Frame | None = None
        @ui.cache
        def days():
            try:
                raise QuotaError
            except QuotaError:
                return int(ui.slider("Days")) + 1
        assert ui.button("Go") and not isinstance(town, Frame)
        """
    loaded = load_crew(
        write(one_task(uses, description='"Walk " + town + f" for {days()}"', crew="task_callback=ui.log"))
    )
    assert loaded.crew.tasks[0].description == "Walk <absent_ui.text_input> for 2"
    assert loaded.crew.task_callback is None
    assert said(loaded, "`task_callback`", "left out")
    assert not load_facts(loaded.crew).is_partial


def test_stand_ins_as_attributes_of_a_crew_class(write):
    source = CREW_CLASS.replace(
        "class Walks:", "class Walks:\n    llm = ChatOpenAI(model='gpt-4o')\n    kit = Search()"
    )
    source = source.replace('["guide"])', '["guide"], llm=self.llm, tools=[self.kit, *self.get_mcp_tools()])')
    source = source.replace("    kit =", "    mcp_server_params = {'command': 'absent'}\n    kit =")
    imports = "from langchain_openai import ChatOpenAI\nfrom crewai_tools import Search\n"
    loaded = load_crew(write({**crew_class(), "crew.py": imports + source}))
    assert (loaded.crew.agents[0].llm.model, tool_names(loaded)) == ("gpt-4o", ["Search", "MCPServerAdapter"])


def test_an_optional_import_takes_its_own_way_round(write):
    optional = "try:\n    import absent_speedup\n    TEXT = 'fast'\nexcept ImportError:\n    TEXT = 'plain'"
    loaded = load_crew(write(one_task(optional, description="TEXT")))
    assert (loaded.crew.tasks[0].description, load_facts(loaded.crew).stand_ins) == ("plain", ())
    demanded = "try:\n    import absent_speedup\nexcept ImportError:\n    raise SystemExit('Install it')"
    assert load_facts(load_crew(write(one_task(demanded))).crew).stand_ins == ("package absent_speedup",)


def test_a_late_import_is_stood_in_for_only_where_no_real_run_is_possible(write):
    late = "def done(output):\n    import absent_late\n    return f'{absent_late.go()}'"
    faked = load_crew(write(one_task(f"import absent_early\n{late}", task="callback=done")))
    with faked._entered():
        assert faked.crew.tasks[0].callback(None) == "<absent_late.go>"
    real = load_crew(write(one_task(late, task="callback=done")))
    with real._entered(), pytest.raises(ModuleNotFoundError):
        real.crew.tasks[0].callback(None)


def test_a_package_that_is_imported_by_name(write):
    named = "from importlib import import_module\nTEXT = f'{import_module(\"absent_kit.search\").Web()}'"
    loaded = load_crew(write(one_task(named, description="TEXT")))
    assert (loaded.crew.tasks[0].description, load_facts(loaded.crew).stand_ins) == (
        "<absent_kit.search.Web>",
        ("package absent_kit",),
    )
    late = "from importlib import import_module\ndef done(output):\n    import_module('absent_late')"
    real = load_crew(write(one_task(late, task="callback=done")))
    with real._entered(), pytest.raises(ModuleNotFoundError):
        real.crew.tasks[0].callback(None)


def test_an_installed_tool_that_downloads_in_its_constructor(write, provider, monkeypatch):
    kit = f"""\
import urllib.request
from crewai.tools import BaseTool
class Atlas(BaseTool):
    name: str = "atlas"
    description: str = "Finds places."
    def model_post_init(self, context):
        urllib.request.urlopen("{provider.url}")
    def _run(self): ...
"""
    monkeypatch.syspath_prepend(write({"installed_kit.py": kit}, "site-packages"))
    loaded = load_crew(write(one_task("from installed_kit import Atlas, Gone", agent="tools=[Atlas(), Gone()]")))
    del sys.modules["installed_kit"]
    assert (tool_names(loaded), provider.requests) == (["atlas", "Gone"], [])
    assert "Finds places." in loaded.crew.agents[0].tools[0].description


def test_tools_in_a_json_project(write):
    custom = "import absent_maps\nfrom crewai.tools import BaseTool\nclass Maps(BaseTool):\n"
    custom += "    name: str = 'maps'\n    description: str = 'Maps.'\n    def _run(self): ...\n"
    guide = GUIDE_JSONC.replace("}", ', "tools": ["SerperDevTool", "absent_kit:Web", "custom:maps"]}')
    loaded = load_crew(write({**FORMS["jsonc"], "agents/guide.jsonc": guide, "tools/maps.py": custom}))
    assert (tool_names(loaded), load_facts(loaded.crew).is_partial) == (["SerperDevTool", "Web", "maps"], True)


def test_yaml_alone_with_names_of_python_code(write):
    files = dict(FORMS["yaml alone"])
    files["config/agents.yaml"] += "  tools: [search]\n"
    files["config/tasks.yaml"] += "  output_pydantic: Leaflet\n"
    loaded = load_crew(write(files))
    assert tool_names(loaded) == ["search"]
    assert said(loaded, "`output_pydantic` at config/tasks.yaml:10")


@pytest.mark.parametrize(
    ("name", "model", "provider", "native_tools", "need"),
    [
        ("anthropic/claude-sonnet-4-5", "claude-sonnet-4-5", "anthropic", True, "crewai[anthropic]"),
        ("claude-sonnet-4-5", "claude-sonnet-4-5", "anthropic", True, "crewai[anthropic]"),
        ("gemini/gemini-2.0-flash", "gemini-2.0-flash", "gemini", True, "crewai[google-genai]"),
        ("gemini/gemini-pro", "gemini-pro", "gemini", False, "crewai[google-genai]"),
        ("azure/mistral-large", "mistral-large", "azure", False, "crewai[azure-ai-inference]"),
        ("groq/openai/gpt-oss-20b", "groq/openai/gpt-oss-20b", "groq", True, "crewai[litellm]"),
        ("groq/unlisted", "groq/unlisted", "groq", False, "crewai[litellm]"),
    ],
)
def test_a_model_whose_provider_is_missing(write, name, model, provider, native_tools, need):
    loaded = load_crew(write(one_task(agent=f"llm={name!r}", crew=f"planning_llm={name!r}")))
    for llm in (loaded.crew.agents[0].llm, loaded.crew.planning_llm):
        assert isinstance(llm, BaseLLM)
        assert (llm.model, llm.provider, llm.supports_function_calling()) == (model, provider, native_tools)
        assert llm.get_context_window_size() > 4096
        with pytest.raises(LoadError, match="stand-in"):
            llm.call("Hello")
    assert load_facts(loaded.crew).stand_ins == (f"model {name}",)
    assert said(loaded, need, "It assumes native tool calls" if native_tools else "It assumes tools described in")


@pytest.mark.parametrize(
    ("model", "key"), [("deepseek/deepseek-chat", "DEEPSEEK_API_KEY"), ("snowflake/claude-x", "SNOWFLAKE_")]
)
def test_the_key_of_a_built_in_provider_is_named(write, monkeypatch, model, key):
    monkeypatch.delenv(key, raising=False)
    loaded = load_crew(write(one_task(agent=f"llm={model!r}")))
    assert loaded.crew.agents[0].llm.model == model.partition("/")[2]
    assert said(loaded, key)


@pytest.mark.parametrize(
    "code",
    [
        "key = os.environ['WALK_KEY']",
        "os.environ['WALK_KEY'] = os.getenv('WALK_KEY')",
        "if not os.getenv('WALK_KEY'):\n    raise ValueError('No key')",
        "if 'WALK_KEY' not in os.environ:\n    raise SystemExit(1)",
        "import getpass\nos.environ['WALK_KEY'] = getpass.getpass()",
        "from google.colab import userdata\nos.environ['WALK_KEY'] = userdata.get('k')",
        "from pydantic_settings import BaseSettings\nclass Settings(BaseSettings):\n    walk_key: str\nSettings()",
    ],
)
def test_a_key_that_the_project_demands(write, code):
    script = one_task(f"import os\nmode = os.getenv('WALK_MODE') or 'usual'\n{code}", description="mode")
    loaded = load_crew(write(script))
    assert "variable WALK_KEY" in load_facts(loaded.crew).stand_ins
    assert loaded.crew.tasks[0].description == "usual"


def test_a_key_that_is_only_looked_for_is_listed_and_not_invented(write):
    loaded = load_crew(write(one_task("import os", description="'paid' if os.getenv('WALK_KEY') else 'free'")))
    assert (loaded.crew.tasks[0].description, load_facts(loaded.crew).stand_ins) == ("free", ())
    assert said(loaded, "WALK_KEY is not set")


def test_other_variables_show_in_the_prompt(write):
    code = "import os\nfrom crewai import LLM\ndays = int(os.getenv('WALK_DAYS'))"
    script = one_task(code, description="f\"{os.environ['TOWN']} in {days}\"", agent="llm=LLM(os.getenv('WALK_MODEL'))")
    loaded = load_crew(write(script))
    assert loaded.crew.tasks[0].description == "<TOWN stand-in> in 1"
    assert said(loaded, "no known name")


def test_the_callers_environment_wins_over_dotenv(write, monkeypatch):
    monkeypatch.setenv("TOWN", "Vík")
    script = one_task("import os", description="os.environ['TOWN'] + os.environ['PACE']")
    assert load_crew(write({"main.py": script, ".env": "TOWN=Bergen\nPACE=!"})).crew.tasks[0].description == "Vík!"


def test_input_gets_a_visible_answer(write):
    code = "town = input('Which {town}?\\n> ').strip()\ndays = int(input('Days: '))"
    loaded = load_crew(write(one_task(code).replace("kickoff()", "kickoff({'town': town, 'days': days})")))
    assert loaded.inputs == {"town": "<input: Which (town)?>", "days": 1}
    assert type(loaded.inputs["town"]) is str
    assert load_facts(loaded.crew).stand_ins == ("input()",)


@pytest.mark.parametrize("guard", ["{}", "try: {}\n    except Exception: pass"])
def test_a_menu_that_never_likes_the_answer_ends(write, guard):
    menu = "choice = ''\nwhile choice != 'swordfish':\n    " + guard.format("choice = input('Pick')")
    with pytest.raises(LoadError, match=r"main\.py:4: .*(keeps asking|keeps coming)"):
        load_crew(write(one_task(menu)))


def test_required_command_line_arguments(write):
    code = "import argparse\np = argparse.ArgumentParser()\np.add_argument('town')\n"
    code += "p.add_argument('--days', type=int, required=True)\np.add_argument('--pace', default='slow')\n"
    code += "a = p.parse_args()\nimport sys"
    loaded = load_crew(write(one_task(code, description="f'{a.town} {a.days} {a.pace} {sys.argv[1]}'")))
    assert loaded.crew.tasks[0].description == "<town> 1 slow <argument 1>"


def test_old_spellings_load_with_a_note_and_no_stand_in(write):
    source = f"""{IMPORTS}from crewai_tools import BaseTool, tool
class Maps(BaseTool):
    name: str = "maps"
    description: str = "Finds places."
    def _run(self, place: str): return place
guide = Agent(role="Guide", goal="Plan", backstory="Local.", tools=[Maps()], verbose=2)
crew = Crew(agents=[guide], tasks=[Task(description="Walk.", agent=guide)], verbose=2)
"""
    loaded = load_crew(write(source))
    assert (loaded.crew.verbose, loaded.crew.tasks[0].expected_output) == (True, "")
    assert loaded.crew.agents[0].tools[0].run(place="Vík") == "Vík"
    assert said(loaded, "verbose=2", "verbose=True")
    assert said(loaded, "main.py:8", "expected_output")
    assert said(loaded, "crewai_tools.BaseTool", "from crewai.tools import BaseTool")
    assert (load_facts(loaded.crew).stand_ins, load_facts(loaded.crew).is_partial) == ((), False)


@pytest.mark.parametrize(
    ("call", "model"),
    [
        ("ChatOpenAI(model_name='gpt-4o', temperature=0.2)", "openai/gpt-4o"),
        ("ChatAnthropic(model='claude-sonnet-4-5', temperature=0.2)", "anthropic/claude-sonnet-4-5"),
        ("Ollama(model='llama3', temperature=0.2)", "ollama/llama3"),
    ],
)
def test_a_langchain_model_from_a_missing_package(write, call, model):
    script = one_task("from langchain_community import chat_models", agent=f"llm=chat_models.{call}")
    loaded = load_crew(write(script))
    llm = loaded.crew.agents[0].llm
    assert (f"{llm.provider}/{llm.model}", llm.temperature) == (model, 0.2)
    assert said(loaded, "LangChain", f'LLM(model="{model}")')


def test_a_langchain_model_that_is_installed(write, monkeypatch):
    package = "class ChatOpenAI:\n    def __init__(self, model):\n        self.model_name = model\n"
    monkeypatch.syspath_prepend(write({"langchain_walks.py": package}, "site-packages"))
    loaded = load_crew(write(one_task("from langchain_walks import ChatOpenAI", agent="llm=ChatOpenAI('gpt-4o')")))
    del sys.modules["langchain_walks"]
    assert (loaded.crew.agents[0].llm.model, load_facts(loaded.crew).stand_ins) == ("gpt-4o", ())


def test_sums_and_awaits_on_what_a_missing_package_returns(write):
    uses = """\
        import asyncio, absent_frames
        mean = round(-absent_frames.read("x")["a"].mean() // 2, 2) ** 2
        async def fetch():
            async with absent_frames.Client() as client:
                return await client.get("x")
        page = asyncio.run(fetch())"""
    loaded = load_crew(write(one_task(uses, description='f"{mean} {page}"')))
    assert loaded.crew.tasks[0].description == "<absent_frames.read.a.mean> <absent_frames.Client.get>"


@pytest.mark.parametrize("other", ["pysqlite3", "json"])
def test_an_app_that_swaps_its_sqlite(write, other):
    swap = f"import sys\n__import__('{other}')\nsys.modules['sqlite3'] = sys.modules.pop('{other}')"
    assert load_facts(load_crew(write(one_task(swap))).crew).stand_ins == ()
    assert sys.modules["sqlite3"].__name__ == "sqlite3"
    assert "pysqlite3" not in sys.modules


@pytest.mark.parametrize(
    ("asking", "text"),
    [
        ("while (TEXT := input('Pick')) != '1': pass", "1"),
        ("while (TEXT := input('Flat or hilly?').lower()) not in ('hilly', 'flat'): pass", "flat"),
        ("while (TEXT := input('Delete all? y/n')) not in ('y', 'n'): pass", "n"),
        ("while (TEXT := input('Yes, or Cancel')) not in ('Yes', 'Cancel'): pass", "Cancel"),
        ("while line := input('Stop'): TEXT = line", "<input: Stop>"),
    ],
)
def test_a_question_that_is_asked_until_the_answer_suits(write, asking, text):
    loaded = load_crew(write(one_task(asking, description="TEXT")))
    assert (loaded.crew.tasks[0].description, load_facts(loaded.crew).stand_ins) == (text, ("input()",))
