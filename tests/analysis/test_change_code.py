"""The YAML and JSONC changes, pasted into a project as their comments say, load and give the forecast."""

import json
import re

import pytest
import yaml

import crewviz

AGENTS = {"scout": {"role": "Scout", "goal": "Look", "backstory": "Keen."}}
CHANGE = {"context": {1: [], 2: "all_prior", 3: [2, 0]}, "summary_after": {0: 40}}
CLASS = """\
from crewai import Agent, Crew, Task
from crewai.project import CrewBase, agent, crew, task
@CrewBase
class Survey:
    @agent
    def scout(self):
        return Agent(config=self.agents_config["scout"])
    @crew
    def crew(self):
        return Crew(agents=self.agents, tasks=self.tasks)
"""
METHOD = "    @task\n    def {0}(self):\n        return Task(config=self.tasks_config['{0}'])\n"


def written_tasks():
    tasks = {name: {"description": f"Do {name}.", "expected_output": "Notes.", "agent": "scout"} for name in "abcd"}
    tasks["c"]["context"] = ["a"]
    return tasks


def assert_forecast_holds(forecast, folder):
    run = crewviz.rehearse(folder, outputs={1: 40})
    assert [[source for source, _ in run.graph.in_edges(position)] for position in range(5)] == [
        [piece.source for piece in task.context] for task in forecast.tasks
    ]
    assert [task.input_tokens for task in run.tasks] == pytest.approx(
        [task.input_tokens for task in forecast.tasks], rel=0.01
    )


@pytest.mark.parametrize("change", [CHANGE, {**CHANGE, "context": {1: [], 2: []}}])
def test_yaml(tmp_path, change):
    def save(tasks, methods):
        (tmp_path / "config/tasks.yaml").write_text(yaml.safe_dump(dict(tasks), sort_keys=False))
        (tmp_path / "crew.py").write_text(CLASS + "".join(methods))

    (tmp_path / "config").mkdir()
    (tmp_path / "config/agents.yaml").write_text(yaml.safe_dump(AGENTS))
    tasks, methods = written_tasks(), [METHOD.format(name) for name in "abcd"]
    save(tasks.items(), methods)
    forecast = crewviz.rehearse(tmp_path).what_if(**change)

    code = forecast.to_code("yaml")
    pasted = yaml.safe_load(code)
    after = re.search(r"Put it right after (\w+)", code)[1]
    entries = [(name, {**task, **pasted.pop(name, {})}) for name, task in tasks.items()]
    place = list(tasks).index(after) + 1
    entries.insert(place, pasted.popitem())
    methods.insert(place, "".join(re.findall(r"(?m)^# (    .*\n)", code)))
    summariser = yaml.safe_load(re.search(r"(?m)^#   (\w.*)", code)[1])
    (tmp_path / "config/agents.yaml").write_text(yaml.safe_dump(AGENTS | summariser))
    save(entries, methods)
    assert_forecast_holds(forecast, tmp_path)


@pytest.mark.parametrize("named", ["abcd", "a"])
def test_jsonc(tmp_path, named):
    def save():
        (tmp_path / "crew.jsonc").write_text(json.dumps({"agents": agents, "tasks": tasks}))

    def task_called(name):
        return next(task for task in tasks if task.get("name", task["description"]) == name)

    agents = ["scout"]
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/scout.jsonc").write_text(json.dumps(AGENTS["scout"]))
    tasks = [{**task, "name": name} if name in named else task for name, task in written_tasks().items()]
    save()
    forecast = crewviz.rehearse(tmp_path).what_if(**CHANGE)

    code = forecast.to_code("jsonc")
    for name, words in re.findall(r'Add "name": "(.*)" to the task "(.*)"', code):
        task_called(words)["name"] = name
    summary, *rewired = json.loads(f"[{re.sub(r'(?m)^//.*$', '', code).strip().rstrip(',')}]")
    for entry in rewired:
        task_called(entry["name"]).update(entry)
    after, agent = re.search(r'right after "(.*)", and add "(.*)" to "agents"', code).groups()
    file, fields = re.search(r"Save this as (.*?),.*?: (.*)", code).groups()
    (tmp_path / file).write_text(fields)
    agents.append(agent)
    tasks.insert(tasks.index(task_called(after)) + 1, summary)
    save()
    assert_forecast_holds(forecast, tmp_path)


UNPACKING = """\
import yaml
from crewai import Agent, Crew, Task
scout, tasks = Agent(role="Scout", goal="Look", backstory="Keen."), {}
for name, options in yaml.safe_load(open("tasks.yaml")).items():
    if "context" in options:
        options["context"] = [tasks[each] for each in options["context"]]
    tasks[name] = Task(**{**options, "agent": scout, "name": name})
Crew(agents=[scout], tasks=list(tasks.values())).kickoff()
"""


def test_yaml_that_python_unpacks_into_a_task_is_the_place_to_edit(tmp_path):
    tasks = written_tasks()
    (tmp_path / "main.py").write_text(UNPACKING)
    (tmp_path / "tasks.yaml").write_text(yaml.safe_dump(tasks))
    forecast = crewviz.rehearse(tmp_path).what_if(context={"c": ["b"], "d": ["c"]})
    code = forecast.to_code("yaml")
    assert "is ignored" not in code and code.count("edit tasks.yaml:") == 2
    edited = {name: {**task, **yaml.safe_load(code).get(name, {})} for name, task in tasks.items()}
    (tmp_path / "tasks.yaml").write_text(yaml.safe_dump(edited))
    assert crewviz.rehearse(tmp_path).input_tokens == forecast.input_tokens

    del tasks["c"]["context"]
    (tmp_path / "tasks.yaml").write_text(yaml.safe_dump(tasks))
    code = crewviz.rehearse(tmp_path).what_if(context={"d": ["c"]}).to_code("yaml")
    assert "Python sets" not in code and "edit main.py:7" in code
