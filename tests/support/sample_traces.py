"""Traces built without CrewAI, for tests of the run file and the command line."""

from dataclasses import replace

from crewviz.model.calls import Call, Envelope, Segment, Usage
from crewviz.model.outline import (
    AgentOutline,
    CrewOutline,
    Function,
    MisspeltContext,
    ModelField,
    OutputModel,
    OutsideTask,
    TaskOutline,
)
from crewviz.model.price import ModelFacts, Price
from crewviz.model.trace import Invocation, Kickoff, MemoryRecord, Recall, TaskRun, TextEdit, Trace

MODEL = "gpt-4o-mini"
_CHAT = (Envelope("system"), Envelope("user"))
_AGENT = Segment("agent", None, "the agent", "You are a beekeeper.", 6, 0)


def edited(trace, **fields):
    """A crew's trace with other values for some fields, be they the trace's or its one kickoff's."""
    of_kickoff = {name: fields.pop(name) for name in ("outline", "tasks", "crew_calls") if name in fields}
    return replace(trace, kickoffs=(replace(trace.kickoffs[0], **of_kickoff),), **fields)


def all_prior_trace(answers, names=None):
    """A completed run in which every task gets all earlier answers."""
    names = names or [f"task {position}" for position in range(len(answers))]
    outputs = [Segment("context", n, names[n], answer, len(answer) // 4, 1) for n, answer in enumerate(answers)]
    divider = Segment("framing", None, "CrewAI", "\n\n---\n\n", 2, 1)
    runs = []
    for position, (name, answer) in enumerate(zip(names, answers, strict=True)):
        context = (segment for output in outputs[:position] for segment in (divider, output))
        segments = (_AGENT, Segment("task", None, "the task", f"Do {name}.", 4, 1), *context)
        call = Call(position, "task", MODEL, _CHAT, segments, answer, len(answer) // 4, agent="Beekeeper")
        runs.append(TaskRun(name, "completed", answer, (call,)))
    outline = CrewOutline("hive", tuple(TaskOutline(name, agent=0) for name in names), (AgentOutline("Beekeeper"),))
    return Trace((Kickoff(outline, tuple(runs)),), models=(ModelFacts(MODEL, Price(1, 4), 100_000, True),))


def varied_trace():
    """A failed recording that uses every kind of record and of cross-reference."""
    guardrail = Function("guardrail", "is_short", "def is_short(output): ...", "TaskOutput")
    hook = Function("before_kickoff", "prepare")
    outline = CrewOutline(
        "hive",
        (
            TaskOutline("count", agent=0, output_model=OutputModel("Tally", "output_json", (ModelField("n", "int"),))),
            TaskOutline("judge", agent=0, context_mode="explicit", context=(0, "outside:0"), functions=(guardrail,)),
            TaskOutline("tell", conditional=True, tools=("search",), placeholders=("topic",)),
        ),
        (AgentOutline("Beekeeper", MODEL, memory=True),),
        (OutsideTask("outside:0", "last year", True),),
        memory=True,
        functions=(hook,),
        misspelt_context=(MisspeltContext(2, "contxt", "tasks.yaml:9"),),
    )
    count = Call(0, "task", MODEL, _CHAT, (_AGENT, Segment("task", None, "the task", "Count é.", 3, 1)), "Forty", 1)
    context = (
        _AGENT,
        Segment("context", 0, "count", "Forty", 1, 1),
        Segment("context", "outside:0", "last year", "Thirty", 1, 1),
        Segment("memory", 0, "count", "Forty", 1, 1),
        Segment("tools", None, "tool schemas", '{"name": "search"}', 7, None),
    )
    tool_call = Envelope("assistant", '{"tool_calls": [{"id": "1"}]}')
    judge = (
        Call(1, "task", MODEL, _CHAT, context, "Hm", 1, Usage(20, 1, 8), "Beekeeper"),
        Call(1, "tool_round", MODEL, (*_CHAT, tool_call), context, error="429"),
    )
    invocation = Invocation(guardrail, before="Hm", after="Hm", passed=False, feedback="Say more")
    kickoff = Kickoff(
        outline,
        (
            TaskRun("count", "completed", "Forty", (count,), "{'n': 40}"),
            TaskRun("judge", "failed", None, judge, invocations=(invocation,), recalls=(Recall(0, 0.75),), error="429"),
            TaskRun("tell"),
        ),
        crew_calls=(Call(None, "planning", MODEL, _CHAT[:1], (_AGENT,), "Plan", 1),),
        hook_invocations=(Invocation(hook),),
        edits=(TextEdit(2, "description", "Tell.", "Tell all.", guardrail, 1),),
    )
    return Trace(
        (kickoff,),
        origin="recording",
        status="failed",
        error="429",
        inputs={"topic": "Forty", "more": [1, -2.5, True, None, {"text": 3, "object": []}]},
        memory=(MemoryRecord("Forty", 0),),
        models=(ModelFacts(MODEL, Price(0.15, 0.6, 0.075), 108_800, True),),
        notes=("A note.",),
    )
