import re

from tests.support.lessons import wrong_answers

WHOLE = r'"\n".join(page for page in PAGES if query.lower() in page.lower())'
LINES = r'"\n".join(PAGES).splitlines()'


def returning(result):
    return WHOLE, result


def numbers(text):
    return [float(number.replace(",", "")) for number in re.findall(r"\d[\d,]*\.?\d*", text)]


def test_it_runs_untouched(lesson):
    lesson.assert_ran_cleanly()


def test_four_searches_cost_more_than_all_the_context(lesson):
    context, searches = numbers(lesson.output("no_searches = "))[:2]
    assert context == 3000 and searches > 1.8 * context


def test_the_formula_is_close_and_a_late_tool_sends_the_context_again(lesson):
    for line in lesson.output("by hand").splitlines():
        _, by_hand, measured = numbers(line)
        assert by_hand < measured < 1.1 * by_hand
    early, late = numbers(lesson.output("late = "))
    assert 6000 <= late - early < 6300


def test_crewais_cache_saves_a_run_of_the_tool_and_no_tokens(lesson):
    runs, tokens, cached_runs, cached_tokens = numbers(lesson.output("def counted_search"))
    assert (runs, cached_runs) == (2, 1) and tokens == cached_tokens


def test_results_stay_inside_their_task(lesson):
    later = "{part.kind for task in run.tasks[1:] for call in task.calls for part in call.segments}"
    assert lesson.run(f"'tool_result' in {later}") == "False"


@wrong_answers(
    (("history(search)", "history(search, cache=True)"), "`cache` decides whether a tool runs again"),
    ("crew.agents[0].max_iter = 2", "stopped before its 4 searches"),
    (returning(f"{WHOLE}[:200]"), "“storm” no longer finds the line about the net loft"),
    (returning(f"next(line for line in {LINES} if query in line.lower())"), "the north pier"),
    (returning(f"' '.join(line for line in {LINES} if query in line)"), "“whale” no longer finds"),
    (returning(f"' '.join({LINES})"), "The longest result has"),
    (returning("PAGES.splitlines()"), "has no attribute 'splitlines'"),
    (("history(search)", "history(search, searcher='edit')"), "must still have the tool “search”"),
    ("for task in crew.tasks: task.context = []", "still returns a whole page"),
)
def test_a_wrong_answer(lesson, edit, words):
    lesson.assert_explains(edit, words)


def test_a_right_answer(lesson):
    lesson.assert_solved("trim-the-search")


def test_a_right_tool_in_a_new_cell_counts_and_the_lessons_own_does_not_replace_it(lesson):
    right = lesson.edited(returning(f"' '.join(line for line in {LINES} if query in line.lower())"))
    assert lesson.attempt(right.partition("\n")[2].partition("crew =")[0]).startswith("Correct")
    lesson.run(right)
    lesson.run_again("EVENTS = ")
    assert lesson.check().startswith("Correct")


def test_the_cache_could_save_an_eighth_and_smaller_results_save_more(lesson):
    lesson.run("report = run.cost_report(price := crewviz.Price(input=3, output=15, cached=0.3))")
    [cache] = numbers(lesson.run("print(report.notes[-1])"))
    bill, smaller = numbers(lesson.run("print(report.per_run, run.what_if(max_tool_result=50).cost(price))"))
    assert 0.11 < cache / bill < 0.14 and bill - smaller > cache
