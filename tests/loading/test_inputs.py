"""An input is called missing only when the inputs of the crew's kickoff were seen."""

import pytest

import crewviz
from tests.loading.projects import CREW, CREW_JSONC, FORMS, IMPORTS, NEW_CREW, PARTS, crew_class, factory

WALKS = "from crew import Walks\n"
FAILS = "    open('brief.txt')\n"
TRIGGER = "def on_trigger():\n    Walks().crew().kickoff(inputs={'topic': ''})\n"
HANDLER = IMPORTS + factory("answer", "given=None").replace(NEW_CREW, f"{NEW_CREW}.kickoff(INPUTS)")

UNSEEN = {
    "crewai run asks for it": {**FORMS["jsonc"], "crew.jsonc": CREW_JSONC.replace('"town": "T', '"other": "T')},
    "yaml alone": FORMS["yaml alone"],
    "no kickoff": FORMS["module"],
    "computed, beside a template's leftover": f"{WALKS}{TRIGGER}def run():\n{FAILS}"
    "    Walks().crew().kickoff(inputs={'town': pick()})",
    "the crew is handed on": f"{WALKS}{TRIGGER}def serve():\n    start(Walks().crew())",
    "added later": f"{WALKS}def serve():\n    given = {{}}\n    given['town'] = 1\n    Walks().crew().kickoff(given)",
    "an argument's default": {"app.py": HANDLER.replace("INPUTS", "given")},
    "keys from a stand-in": {"a.py": f"import absent\n{CREW}crew.kickoff({{k: 1 for k in absent.columns()}})"},
    "a fallback": {"a.py": f"{CREW}try: x = dict(open('x'))\nexcept OSError: x = {{}}\ncrew.kickoff(x)"},
    "no rows": {"a.py": f"{CREW}crew.kickoff_for_each([])"},
}
SEEN = {
    "no inputs": {"a.py": f"{CREW}crew.kickoff()"},
    "misspelt": {"a.py": f"import absent\n{CREW}crew.kickoff(dict([('twon', 1)]))"},
    "not in this function": f"{WALKS}{TRIGGER.replace('topic', 'town')}def run():\n    Walks().crew().kickoff()",
    "written out": f"{WALKS}def run():\n{FAILS}    given = {{'twon': 1}}\n    Walks().crew().kickoff(given)",
    "written out in a handler": {"app.py": HANDLER.replace("INPUTS", "{'twon': given}")},
    "after a handled error": {"a.py": f"{IMPORTS}{PARTS}try: 1 / 0\nexcept Exception: pass\n{NEW_CREW}.kickoff()"},
}


def rehearsed(write, project):
    return crewviz.rehearse(write({**crew_class(), "main.py": project} if isinstance(project, str) else project))


def codes(entries):
    return [entry.code for entry in entries if entry.code == "missing-input"]


@pytest.mark.parametrize("case", UNSEEN)
def test_inputs_that_were_not_seen_are_not_checked(write, tmp_path, case):
    rehearsed(write, UNSEEN[case]).save(tmp_path / "run.json")
    run = crewviz.load_run(tmp_path / "run.json")
    findings = crewviz.check(run)
    assert (codes(findings), codes(findings.not_checked)) == ([], ["missing-input"])
    assert "‹town›" in run.tasks[0].first_prompt.messages[1]["content"]
    assert any("these inputs: town" in note for note in run.notes)
    assert "topic" not in run.inputs


@pytest.mark.parametrize("case", SEEN)
def test_an_input_that_the_kickoff_really_lacks_is_an_error(write, case):
    findings = crewviz.check(rehearsed(write, SEEN[case]))
    assert (codes(findings), codes(findings.not_checked)) == (["missing-input"], [])


def test_an_input_that_the_caller_gives_leaves_nothing_to_check(write):
    findings = crewviz.check(write(FORMS["module"]), {"town": "Vík"})
    assert codes([*findings, *findings.not_checked]) == []


def test_the_kickoff_that_lacks_an_input_is_named(write):
    assert "The kickoff at a.py:6 passes no value for: town." in rehearsed(write, SEEN["no inputs"]).notes
