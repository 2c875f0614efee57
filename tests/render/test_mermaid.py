import re
import string

import networkx as nx
import pytest

import crewviz
from crewviz.analysis.graph import declared_graph
from crewviz.api.run import Run
from crewviz.model.outline import CrewOutline, TaskOutline
from tests.support.sample_traces import all_prior_trace, varied_trace


def label_for(name):
    chart = crewviz.to_mermaid(declared_graph(CrewOutline("crew", (TaskOutline(name),))))
    return re.fullmatch(r'flowchart LR\n    t0\["(.*)"\]\n', chart)[1]


def test_a_declared_graph_shows_each_kind_of_task_and_edge():
    assert crewviz.to_mermaid(declared_graph(varied_trace().outline)).splitlines() == [
        "flowchart LR",
        '    t0["count<br>Beekeeper"]',
        '    t1["judge<br>Beekeeper"]',
        '    t2{{"tell<br>(conditional)"}}',
        '    x3(["last year<br>(outside the crew)"])',
        "    t0 --> t1",
        "    x3 --> t1",
        "    t0 -.-> t2",
        "    t1 -.-> t2",
        '    t1 --o|"condition"| t2',
    ]


def test_a_run_and_its_file_add_tokens_and_memory(tmp_path):
    run = Run(varied_trace())
    run.save(tmp_path / "run.json")
    chart = crewviz.to_mermaid(run)
    assert '    t0 -->|"1 token"| t1\n' in chart
    assert '    t0 ==>|"memory, 2 tokens"| t1\n' in chart
    assert crewviz.to_mermaid(tmp_path / "run.json") == chart


def test_a_crew_is_read_without_running():
    from crewai import Agent, Crew, Task

    agent = Agent(role="Keeper", goal="g", backstory="b")
    first, second = (Task(name="same", description="d", expected_output="e", agent=agent) for _ in range(2))
    last = Task(name="end", description="d", expected_output="e", agent=agent, context=[second, first, second])
    chart = crewviz.to_mermaid(Crew(agents=[agent], tasks=[first, second, last]))
    assert chart.splitlines()[4:] == ["    t0 -.-> t1", "    t1 --> t2", "    t0 --> t2", "    t1 --> t2"]


@pytest.mark.parametrize(
    "name",
    [
        *('say "hi"', "<script>x</script>", "$$x$$", "fa:fa-user", "`a` **b** _c_", "- item", "a\\nb", "#35; &lt;"),
        *("%%{init: {}}%%", "direction TB", "ﬂ°°60¶ß", "😀 שלום", "x" * 500, string.punctuation),
    ],
    ids=lambda name: ascii(name[:16]),
)
def test_a_name_stays_text(name):
    label = label_for(name)
    assert not re.search(r"""["<>&$`*%:|\\#]|^-|\b_|direction """, re.sub(r"#\d+;", "x", label))
    shown = re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label)
    assert not re.search(r"\$\$|fa:fa-|\\n|ﬂ°|¶ß", shown)
    assert shown.replace("\N{WORD JOINER}", "") == name


@pytest.mark.parametrize(
    ("name", "label"),
    [("re-write_task 2", "re-write_task 2"), ("a\r\n b", "a b"), ("\0\ud800", "\ufffd\ufffd"), (" ", "0")],
    ids=ascii,
)
def test_plain_names_stay_readable_and_unshowable_ones_are_marked(name, label):
    assert label_for(name) == label


def test_implicit_edges_merge_only_past_the_500_that_mermaid_draws():
    assert crewviz.to_mermaid(Run(all_prior_trace(["word"] * 32))).count("-.->") == 496
    chart = crewviz.to_mermaid(Run(all_prior_trace(["word"] * 33)))
    assert chart.count("-.->") == 32
    assert chart.endswith('t31 -.->|"32 earlier outputs, 32 tokens"| t32\n')


def test_something_else_is_refused():
    with pytest.raises(crewviz.InputError, match="rew"):
        crewviz.to_mermaid(42)


@pytest.mark.parametrize(
    ("tasks", "kind", "name"),
    [(40, "explicit", "t"), (60, "memory", "t"), (1000, "implicit", "t"), (300, "state", "🦆.!" * 200)],
    ids=["explicit", "memory", "many tasks", "long names"],
)
def test_any_graph_stays_within_mermaids_limits(tasks, kind, name):
    graph = nx.MultiDiGraph()
    graph.add_nodes_from(range(tasks), name=name, agent=name)
    graph.add_edges_from(((a, b) for b in range(tasks) for a in range(max(b - 40, 0), b)), kind=kind, tokens=9)
    text = crewviz.to_mermaid(graph)
    assert len(re.findall(r"^    t\d+ \S+>", text, re.MULTILINE)) in range(tasks // 3, 501)
    assert len(text.encode("utf-16-le")) // 2 <= 50_000
    assert (f"t{tasks - 1}[" in text) != ("too many for Mermaid" in text)
