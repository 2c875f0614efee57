"""A finding's change goes into What if, and What if's code gives its forecast."""

import textwrap

import pytest
from crewai.flow import Flow, start

import crewviz
from tests.support.bench import only
from tests.support.showcase import chain, crew_of, search, task
from tests.support.wire import Refusal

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
    found = only(run, GROWTH, "note")
    assert found.change == {"context": {2: [1], 3: kept}} and found.fix.startswith("Only a recording can tell")
    assert ("(its text asks for that)" in found.fix) == (len(kept) > 1) and "(the step before)" in found.fix
    forecast = run.what_if(**found.change)
    assert f"save {run.input_tokens - forecast.input_tokens:,} " in found.message
    assert (cured := pasted(forecast, crew)).input_tokens == forecast.input_tokens and crewviz.check(cured) == []


@pytest.mark.parametrize(
    "text",
    [
        "Sum up all the previous work.",
        "Use only what the three previous tasks found.",
        "Using both of the earlier surveys, rank the dangers.",
        "Compile a final piece.",
    ],
)
def test_a_task_that_asks_for_everything_keeps_it(text):
    assert only(report_crew(text), GROWTH, "note").change == {"context": {2: [1]}}


FIRST_ANSWER = (
    "Sales rose by 4,471 and the old mill closed in spring. Northwind is the rival, says Ærø. 东京的销售额增长了"
)


@pytest.mark.parametrize(
    ("reused", "kept"),
    [
        ("up by 4471", [0, 2]),
        ("the old mill closed in spring", [0, 2]),
        ("beat Northwind on price", [0, 2]),
        ('{"who": "\\u00c6r\\u00f8"}', [0, 2]),
        ("东京的销售额", [0, 2]),
        ("up by 44719 and Do the job", [2]),
    ],
)
def test_it_keeps_a_task_whose_details_a_recorded_answer_repeats(bench, reused, kept):
    bench.replies = {"a": FIRST_ANSWER, "b": "Bees.", "c": "Cod.", "d": f"So: {reused}."}
    [found] = (each for each in crewviz.check(crewviz.record(bench.crew(*map(bench.task, "abcd")))) if each.change)
    assert found.change == {"context": {2: [1], 3: kept}}
    assert ("“a” (its answer repeats from there)" in found.fix) == (0 in kept) and "not proof" in found.fix


def test_a_detail_that_two_sources_hold_keeps_both(bench):
    bench.replies = dict(zip("abcde", ["Bees.", "It is 88231.", "88231 it is.", "Cod.", "Send 88231."], strict=True))
    [found] = (each for each in crewviz.check(crewviz.record(bench.crew(*map(bench.task, "abcde")))) if each.change)
    assert found.change["context"][4] == [1, 2, 3]


@pytest.mark.parametrize(("words", "severity"), [(1, "note"), (2000, "warning")])
def test_growth_in_a_recording_is_as_grave_as_its_share_of_the_bill(bench, wire, words, severity):
    wire.reports_usage = False
    bench.replies = {"a": "kelp " * words, "b": "Bees.", "c": "Cod.", "d": "Dab."}
    only(crewviz.record(bench.crew(*map(bench.task, "abcd"))), GROWTH, severity)


def test_a_task_with_no_recorded_answer_loses_nothing(bench):
    def refuse(request):
        raise Refusal(400)

    bench.replies = {"a": "Ants.", "b": "Bees.", "c": "Cod.", "d": refuse}
    with pytest.raises(crewviz.RunFailed) as failure:
        crewviz.record(bench.crew(*map(bench.task, "abcd")))
    assert only(failure.value.run, GROWTH, "note").change == {"context": {2: [1]}}


def test_in_a_flow_the_cure_keeps_what_any_kickoff_of_the_crew_repeats(bench):
    agents = [bench.agent() for _ in "abcd"]
    lasts = iter(["Dab.", "Beat Northwind."])
    bench.replies = {"a": "Mind Northwind.", "b": "Bees.", "c": "Cod.", "d": lambda request: next(lasts)}

    class Twice(Flow):
        @start()
        def both(self):
            for _ in range(2):
                bench.crew(*map(bench.task, "abcd", agents)).kickoff()

    [found] = [each for each in crewviz.check(crewviz.record(Twice)) if each.code == GROWTH]
    assert found.change == {"context": {2: [1], 3: [0, 2], 6: [5], 7: [4, 6]}}


def cut_off(text, first="research_task", **options):
    research = task(first, "Researcher", "Find facts.")
    plan = task("edit_outline", "Planner", "Set an order.", context=[research])
    return crew_of([research, plan, task("write", "Writer", text, context=[plan], **options)])


@pytest.mark.parametrize(
    ("text", "first", "words"),
    [
        ("Write it from the research findings.", "research_task", "the research"),
        ("Stay true to the previous analysis.", "analyze_company", "the previous analysis"),
        ("Quote the price list.", "create_price_list", "the price list"),
        ("Use the figures from the Researcher.", "a", "from the researcher"),
        ("Keep the researcher's figures.", "a", "the researcher's"),
    ],
)
def test_missing_context_and_its_cure(text, first, words):
    found = only(run := crewviz.rehearse(crew := cut_off(text, first)), "missing-context", "warning")
    assert (found.task, found.related) == (2, (0,)) and f"“{words}”" in found.message
    cured = pasted(run.what_if(**found.change), crew)
    assert crewviz.check(cured) == [] and run.tasks[0].output in cured.tasks[2].first_prompt.messages[-1]["content"]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("Stay on the research topic.", "research_task"),
        ("Research it yourself, then write the research up.", "a"),
        ("Describe the company.", "analyze_company"),
        ("Follow the outline.", "create_outline"),
        ("Write the report.", "report"),
        ("Shorten the research: {research}", "research_task"),
    ],
)
def test_words_that_need_not_mean_the_earlier_work_are_no_finding(text, first):
    assert crewviz.check(cut_off(text, first), {"research": "Tides."} if "{" in text else None) == []


def test_a_writer_cut_off_from_everything_gets_one_warning():
    crew = crew_of([task("a"), task("b", description="Use the notes from the previous task.", context=[])])
    assert only(crew, "missing-context", "warning").change == {"context": {1: [0]}}


@pytest.mark.parametrize(
    ("tokens", "tools", "severities"),
    [(5000, [], ["warning"]), (5000, [search], ["warning"]), (5, [], ["note"]), (5, [search], [])],
)
def test_an_unread_output_is_as_grave_as_its_share_of_the_bill(tokens, tools, severities):
    crew = crew_of([task("spare", tools=tools), task("last", context=[])])
    findings = crewviz.check(crew, outputs={"spare": tokens, "last": 5000})
    assert [found.severity for found in findings if found.code == "unused-output"] == severities


def test_other_findings_carry_a_cure_or_none():
    first, second = task("first"), task("second")
    twice = crew_of([first, task("reader", context=[first, first])])
    side = crew_of([second, task("side", async_execution=True), task("end", context=[second])])
    side.tasks[2].context.append(side.tasks[1])
    for crew, code in ((twice, "duplicate-context"), (side, "async-gets-no-context")):
        found = only(run := crewviz.rehearse(crew), code, "warning")
        assert crewviz.check(pasted(run.what_if(**found.change), crew)) == []
    assert only(crew_of([task("a"), task("b", context=[])]), "unused-output", "warning").change is None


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
    assert only(run, GROWTH, "note").fix.endswith("Edit `tasks.yaml:7` and `tasks.yaml:10`.")
    code = run.what_if(context={"b": [], "d": ["c"]}).to_code("yaml")
    assert '# "b": edit main.py:6\n# Python sets this task\'s context, so an edit to this file is ignored.' in code
    assert code.endswith('# "d": edit tasks.yaml:10\nd:\n  context: [c]\n') and "\nb:" not in code


def test_a_failing_assertion_shows_the_findings():
    with pytest.raises(AssertionError, match=rf"1 note: {GROWTH} in task 4"):
        assert not crewviz.check(report_crew())
    assert "Fix: Only a recording can tell" in str(crewviz.check(report_crew()))


def test_twins_that_no_one_lists_are_left_alone():
    assert crewviz.check(crew_of([task("a", description="Go."), task("b", description="Go.")])) == []


def test_a_crew_with_a_pasted_size_still_runs_for_real(bench):
    crew = bench.crew(bench.task("a"), bench.task("b"))
    exec(crewviz.rehearse(crew).what_if(output_tokens={0: 120}).to_code(), {"crew": crew})
    assert len(crew.kickoff_for_each([{}])) == 1 and crew.kickoff().raw and len(bench.requests) == 4


def test_work_that_reaches_a_task_through_a_pasted_summary_is_not_missing():
    crew = report_crew("Check it against the research.")
    run = pasted(crewviz.rehearse(crew).what_if(summary_after={"plan": 200}), crew)
    assert [found.code for found in crewviz.check(run) if found.severity != "note"] == []
