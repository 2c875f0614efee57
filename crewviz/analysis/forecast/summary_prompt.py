"""Sizes a summary task that has never run, from CrewAI's wording and what the crew adds to every task."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from crewviz.analysis import versions
from crewviz.analysis.context_rule import agent_plans
from crewviz.analysis.forecast.memory import FULL_RECALL, saving_calls
from crewviz.analysis.forecast.models import facts_of, is_asked_to_cache, worker_of
from crewviz.analysis.forecast.resizing import resized
from crewviz.analysis.forecast.rewiring import SUMMARISER_BACKSTORY, SUMMARISER_GOAL, summariser_role
from crewviz.analysis.forecast.rounds import with_tool_use
from crewviz.analysis.forecast.what_if import BlankSummary, conversation_tokens
from crewviz.analysis.measure_rounds import COWORKERS_BRIEF
from crewviz.analysis.tokens import count_tokens
from crewviz.analysis.tool_use import (
    SCRIPTED_DELEGATION,
    has_native_tools,
    is_coworker_tool,
    plain_tool_name,
    scripted_delegation,
    without_tools,
)
from crewviz.model.calls import CONTEXT_FRAMING, Call, Segment
from crewviz.model.change import PlannedTask
from crewviz.model.outline import TaskOutline
from crewviz.model.price import ModelFacts
from crewviz.model.sizes import CallSize, Prefix, RunSize, TaskSize
from crewviz.model.trace import Kickoff, ToolUse, Trace

# The tokens of CrewAI's own wording in the prompt of an agent with no tools, and of what older versions add to it.
_WORDING, _ANSWER_FORMAT, _ANSWER_OPENING = 53, 86, 11
# In the crew's planning call, the wording of a task's entry where neither the task nor its agent has tools.
_PLANNING_ENTRY = 55
# The query with which an agent searches the crew's knowledge.
_QUERY = 45


def blank_summary(run: RunSize, plan: Sequence[PlannedTask], summary: PlannedTask) -> BlankSummary:
    """Estimate a summary task's calls, without its context. `run` has the change's models and cuts already."""
    trace, task = run.trace, summary.outline
    kickoff = trace.kickoff_of(summary.anchor)
    example = _example(trace, kickoff, summary.anchor)
    prompt = trace.tasks[example].first_prompt
    is_managed = kickoff.outline.process == "hierarchical"
    model = _summarisers_model(trace, plan, summary)
    agent = sum(map(count_tokens, (summariser_role(task), SUMMARISER_GOAL, SUMMARISER_BACKSTORY)))
    is_wordy = trace.crewai_version in versions.ANSWER_FORMAT_WITHOUT_TOOLS
    bare = agent + _WORDING + _ANSWER_FORMAT * is_wordy

    tokens = count_tokens(task.description) + count_tokens(task.expected_output)
    if prompt and is_managed:
        tokens += sum(_managers_part(trace, example, prompt, summary))
    else:
        tokens += bare + (sum(_crews_part(trace, example, prompt)) if prompt else 0)
    # It recalls what the task after it did.
    later = (each.first_prompt for each in trace.tasks[summary.anchor + 1 : kickoff.positions.stop])
    recall = next(map(_memory_tokens, filter(None, later)), FULL_RECALL) if kickoff.outline.memory else 0
    tokens += recall
    anchors = trace.tasks[summary.anchor].first_prompt
    continues = None
    if anchors and is_managed and trace.crewai_version in versions.COWORKER_RESENDS_CONVERSATIONS:
        # The manager sends its earlier conversations again too, but its schemas only once.
        continues = summary.anchor
        schemas = sum(each.tokens for each in anchors.segments if each.message is None)
        tokens += conversation_tokens(run.tasks[continues]) - schemas
    doer = trace.model_facts(prompt.model) if prompt and is_managed else model
    answer = run.tasks[example].answer_tokens
    main = replace(
        _call_to(trace, doer, tokens, answer + _ANSWER_OPENING * is_wordy), carries_context=True, answers=True
    )
    searches: list[CallSize] = []
    saves: list[CallSize] = []
    for call, size in zip(trace.tasks[example].calls, run.tasks[example].calls, strict=True):
        reworded = replace(resized(size, _rewording_growth(call, task)), usage=None, reply_usages=(), client_retries=0)
        if kickoff.outline.knowledge and call.purpose == "knowledge" and not searches:
            searches.append(replace(reworded, model=doer.name, provider=doer.provider, output_tokens=_QUERY))
        elif kickoff.outline.memory and any(size is each for each in saving_calls(run.tasks[example])):
            saves.append(reworded)
    blank = TaskSize(task.name, None, (*searches, main, *saves), tokens, (), answer, answer, continues=continues)
    if prompt and is_managed and (rounds := run.tasks[example].tools):
        asked = sum(map(count_tokens, SCRIPTED_DELEGATION)) + COWORKERS_BRIEF + trace.context_header_tokens
        remembered = recall * bool(saves)
        request = scripted_delegation(summariser_role(task), 1)
        rounds = replace(
            rounds,
            use=ToolUse(),
            is_assumed=True,
            request_tokens=count_tokens(request.as_native() if has_native_tools(prompt) else request.as_written()),
            reminder_tokens=rounds.reminder_tokens and sum(_tool_tokens(trace, example, prompt)),
            coworker=replace(_call_to(trace, model, bare + asked + remembered, 0), by_coworker=True),
            coworker_searches=kickoff.outline.knowledge,
        )
        use = _common_tool_use(run, plan, kickoff)
        blank = with_tool_use(replace(blank, tools=rounds), use.calls, use.result_tokens)
    return BlankSummary(blank, tuple(_planning_growth(trace, kickoff, task)))


def _example(trace: Trace, kickoff: Kickoff, anchor: int) -> int:
    """Return the nearest task whose calls best show what the crew adds to any task, and nothing of its agent's."""

    def unfitness(position: int) -> tuple[object, ...]:
        task, run = trace.outline.tasks[position], trace.tasks[position]
        agent = trace.outline.agents[task.agent or 0]
        has_own = agent_plans(trace.outline, position) or agent.memory or agent.knowledge
        return run.first_prompt is None, run.status != "completed", has_own, abs(position - anchor)

    return min(kickoff.positions, key=unfitness)


def _summarisers_model(trace: Trace, plan: Sequence[PlannedTask], summary: PlannedTask) -> ModelFacts:
    """Return the model of the agent of the task that the summary follows, or else of the crew's first agent."""
    kickoff = trace.kickoff_of(summary.anchor)
    if model := next(each.model for each in plan if each.original == summary.anchor):
        return facts_of(trace, model)
    worker = worker_of(kickoff.outline, summary.anchor - kickoff.first_task)
    name = kickoff.outline.agents[worker or 0].model
    return next((facts for facts in trace.models if facts.name == name), None) or facts_of(trace, name)


def _call_to(trace: Trace, model: ModelFacts, tokens: int, reply: int) -> CallSize:
    """Return the size of a call whose prompt no other call shares."""
    prefixes = (Prefix(object(), tokens, True, is_whole=True),) if is_asked_to_cache(trace, model.provider) else ()
    return CallSize(model.name, tokens, reply, provider=model.provider, prefixes=prefixes, in_rounds=True)


def _common_tool_use(run: RunSize, plan: Sequence[PlannedTask], kickoff: Kickoff) -> ToolUse:
    """Return the delegations that are assumed of every task of a managed crew, and so of one more."""
    calls, sizes = set(), set()
    for planned in plan:
        tools = run.tasks[planned.original].tools if planned.original in kickoff.positions else None  # type: ignore[index]
        if tools and (tools.is_assumed or planned.tool_calls is not None):
            calls.add(tools.use.calls if planned.tool_calls is None else planned.tool_calls)
            sizes.add(planned.tool_result_tokens or tools.use.result_tokens)
    usual = ToolUse()
    return ToolUse(calls.pop() if len(calls) == 1 else 0, sizes.pop() if len(sizes) == 1 else usual.result_tokens)


def _managers_part(trace: Trace, example: int, prompt: Call, summary: PlannedTask) -> Iterator[int]:
    """Yield the sizes of what a manager's prompt holds for any task, with the summariser as its one coworker."""
    for segment in prompt.segments:
        is_wording = segment.kind == "framing" and segment.part not in CONTEXT_FRAMING
        if segment.kind == "agent" or (is_wording and "Markdown syntax" not in segment.text):
            yield segment.tokens
    yield -sum(each.tokens for each in _memory_block(prompt) if each.kind == "framing")
    yield from _crews_part(trace, example, prompt)
    crew, assignee = trace.kickoff_of(example).outline, trace.outline.tasks[example].assignee
    coworkers = assignee or ", ".join(agent.role for agent in crew.agents if agent.listed)
    yield 2 * (count_tokens(summariser_role(summary.outline)) - count_tokens(coworkers))


def _crews_part(trace: Trace, example: int, prompt: Call) -> Iterator[int]:
    """Yield the sizes of what the crew adds to any agent's prompt: a plan, knowledge and CrewAI's own tools."""
    crew = trace.kickoff_of(example).outline
    for segment in prompt.segments:
        if segment.part == "crew_plan" or (segment.kind == "knowledge" and crew.knowledge):
            yield segment.tokens
    if crew.memory or crew.process == "hierarchical":
        yield from _tool_tokens(trace, example, prompt)


def _tool_tokens(trace: Trace, example: int, prompt: Call) -> Iterator[int]:
    """Yield the sizes of the tools that come with the crew: memory's, and a manager's for delegating."""
    is_managed = trace.outline.has_manager(example)
    own = set(map(plain_tool_name, trace.outline.tasks[example].tools))

    def is_dropped(name: str) -> bool:
        return not is_managed if is_coworker_tool(name) else name in own

    for segment in (each for each in prompt.segments if each.kind == "tools"):
        if segment.message is not None:
            yield count_tokens(without_tools(segment.text, is_dropped))
        elif segment.part == "memory_tool" or (segment.part == "coworker_tool" and is_managed):
            yield segment.tokens


def _planning_growth(trace: Trace, kickoff: Kickoff, summary: TaskOutline) -> Iterator[tuple[int, int, int]]:
    """Yield the index of the crew's planning call, with the input and output that the summary adds to it.

    The call lists every task, with its description twice, and is answered with a plan for each.
    """
    words = (summary.description, summary.description, summary.expected_output, summariser_role(summary))
    entry = _PLANNING_ENTRY + sum(map(count_tokens, (*words, SUMMARISER_GOAL)))
    first = sum(len(each.crew_calls) for each in trace.kickoffs if each.first_task < kickoff.first_task)
    for index, call in enumerate(kickoff.crew_calls, first):
        if any("Task Number 1 - " in segment.text for segment in call.segments):
            yield index, entry, call.output_tokens // len(kickoff.tasks)


def _memory_block(prompt: Call) -> Sequence[Segment]:
    """Return a prompt's recalled memory records, with the wording round them."""
    places = [index for index, segment in enumerate(prompt.segments) if segment.kind == "memory"]
    return prompt.segments[places[0] - 1 : places[-1] + 2] if places else ()


def _memory_tokens(prompt: Call) -> int:
    return sum(segment.tokens for segment in _memory_block(prompt) if segment.kind in ("memory", "framing"))


def _rewording_growth(call: Call, summary: TaskOutline) -> int:
    """Return how many tokens the call grows by with the summary's words in place of the example's."""
    words = {"description": summary.description, "expected_output": summary.expected_output}
    if call.purpose == "memory" and not any(each.kind == "task" for each in call.segments):
        return 0
    stated = [each for each in call.segments if each.kind in ("task", "state", "schema") and each.message]
    parts = {segment.part for segment in stated}
    return sum(count_tokens(text) for part, text in words.items() if part in parts) - sum(
        each.tokens for each in stated
    )
