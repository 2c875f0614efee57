"""A finding's change goes into What if, and What if's code gives its forecast."""

import textwrap

import pytest

import crewviz
from tests.support.bench import only
from tests.support.showcase import chain, crew_of, search, task

GROWTH = "implicit-context-growth"


def pasted(forecast, crew, times=1, **options):
    for _ in range(times):
        exec(forecast.to_code(), {"crew": crew})
    return crewviz.rehearse(crew, **options)


def report_crew(last="Tighten it."):
    steps = {"research_task": "Find facts.", "plan": "Set an order.", "write": "Make prose.", "polish": last}
    return crew_of([task(name, "Writer", text) for name, text in steps.items()])


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Tighten it.", [2]),
        ("Use the insights from the research task.", [0, 2]),
        ("Check it against the Plan.", [1, 2]),
        ("Tighten the planet piece.", [2]),
        ("Keep the researcher's figures.", [0, 2]),
        ("Compare it with the first task.", [0, 2]),
    ],
)
def test_the_growth_cure_keeps_what_the_text_names(text, kept):
    run = crewviz.rehearse(crew := report_crew(text))
    found = only(run, GROWTH, "warning")
    assert found.change == {"context": {2: [1], 3: kept}}
    assert ("(its text asks for that)" in found.fix) == (len(kept) > 1) and "(the step before)" in found.fix
    forecast = run.what_if(**found.change)
    assert f"save {run.input_tokens - forecast.input_tokens:,} " in found.message
    assert (cured := pasted(forecast, crew)).input_tokens == forecast.input_tokens and crewviz.check(cured) == []


def test_a_task_that_asks_for_everything_keeps_it():
    found = only(report_crew("Sum up all the previous work."), GROWTH, "warning")
    assert found.change == {"context": {2: [1]}}


@pytest.mark.parametrize("reused", ["sales rose by 4471", "the old mill closed in spring"])
def test_it_keeps_a_task_whose_words_a_recorded_answer_reuses(bench, reused):
    bench.replies = {
        "a": "Sales rose by 4471, and the old mill closed in spring.",
        "b": "B.",
        "c": "C.",
        "d": f"So: {reused}.",
    }
    found = only(crewviz.record(bench.crew(*map(bench.task, "abcd"))), GROWTH, "warning")
    assert found.change == {"context": {2: [1], 3: [0, 2]}} and "“a” (its answer reuses words" in found.fix


def test_other_findings_carry_a_cure_or_none():
    first, second = task("first"), task("second")
    twice = crew_of([first, task("reader", context=[first, first])])
    side = crew_of([second, task("side", async_execution=True), task("end", context=[second])])
    side.tasks[2].context.append(side.tasks[1])
    for crew, code in ((twice, "duplicate-context"), (side, "async-gets-no-context")):
        found = only(run := crewviz.rehearse(crew), code, "warning")
        assert crewviz.check(pasted(run.what_if(**found.change), crew)) == []
    assert only(crew_of([task("a"), task("b", context=[])]), "unused-output", "note").change is None


def test_previous_rewires_every_task_and_passes_over_a_batch():
    tasks = [task("a"), task("b", async_execution=True), task("c", async_execution=True), task("d"), task("e")]
    run = crewviz.rehearse(crew := crew_of(tasks))
    forecast = run.what_if(context="previous")
    assert [[piece.source for piece in each.context] for each in forecast.tasks] == [[], [0], [0], [1, 2], [3]]
    assert run.what_if(context={"e": "previous"}).tasks[4].context == forecast.tasks[4].context
    assert pasted(forecast, crew).input_tokens == forecast.input_tokens
    with pytest.raises(crewviz.InputError, match='"previous" or "none"'):
        run.what_if(context="previus")


@pytest.mark.parametrize("times", [1, 2])
def test_pasted_code_gives_the_forecast_however_often_it_is_run(times):
    run = crewviz.rehearse(chain(5))
    forecast = run.what_if(summary_after={1: 200, 3: 90}, context={2: [0]})
    assert pasted(forecast, chain(5), times).input_tokens == forecast.input_tokens
    forecast = run.what_if(output_tokens={0: 120})
    resized = pasted(forecast, chain(5), times)
    assert resized.tasks[0].output_tokens == 120
    assert resized.input_tokens == forecast.input_tokens


def test_for_a_project_it_names_the_line_and_says_where_python_wins(tmp_path):
    entries = (f"{name}:\n  description: Do {name}.\n  expected_output: Text\n" for name in "abcd")
    (tmp_path / "tasks.yaml").write_text("".join(entries))
    source = """\
        import yaml
        from crewai import Agent, Crew, Task
        config = yaml.safe_load(open("tasks.yaml"))
        agent = Agent(role="A", goal="B", backstory="C", llm="gpt-4o-mini")
        a = Task(name="a", config=config["a"], agent=agent)
        b = Task(name="b", config=config["b"], agent=agent, context=[a])
        rest = [Task(name=name, config=config[name], agent=agent) for name in "cd"]
        Crew(agents=[agent], tasks=[a, b, *rest]).kickoff()
    """
    (tmp_path / "main.py").write_text(textwrap.dedent(source))
    run = crewviz.rehearse(tmp_path)
    assert only(run, GROWTH, "warning").fix.endswith("Edit `tasks.yaml:7` and `tasks.yaml:10`.")
    code = run.what_if(context={"b": [], "d": ["c"]}).to_code("yaml")
    assert '# "b": edit main.py:6\n# Python sets this task\'s context, so an edit to this file is ignored.' in code
    assert code.endswith('# "d": edit tasks.yaml:10\nd:\n  context: [c]\n') and "\nb:" not in code


def test_a_failing_assertion_shows_the_findings():
    with pytest.raises(AssertionError, match=rf"1 warning: {GROWTH} in task 4"):
        assert not crewviz.check(report_crew())
    assert "Fix: List what each task needs" in str(crewviz.check(report_crew()))


def test_twins_that_no_one_lists_and_a_task_that_works_through_tools_are_left_alone():
    assert crewviz.check(crew_of([task("a", description="Go."), task("b", description="Go.")])) == []
    assert crewviz.check(crew_of([task("send", tools=[search]), task("b", context=[])])) == []


def test_a_crew_with_a_pasted_size_still_runs_for_real(bench):
    crew = bench.crew(bench.task("a"), bench.task("b"))
    exec(crewviz.rehearse(crew).what_if(output_tokens={0: 120}).to_code(), {"crew": crew})
    assert len(crew.kickoff_for_each([{}])) == 1 and crew.kickoff().raw and len(bench.requests) == 4
