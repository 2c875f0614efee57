"""`crewviz show`: one task's prompt, cut up by where each part came from, and its answer."""

from __future__ import annotations

import json
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from crewviz.analysis.task_lookup import task_choices
from crewviz.analysis.wording import counted
from crewviz.api.run import Run
from crewviz.cli.source import open_run
from crewviz.cli.terminal import ExitCode, say, with_flags
from crewviz.model.calls import Call, Segment
from crewviz.model.errors import InputError
from crewviz.render.plain_text import paragraphs, table
from crewviz.render.prompt_parts import group_by_origin, tokens_of
from crewviz.render.task_labels import TaskLabels
from crewviz.render.theme import shorten

_ORIGINS = {"framing": "CrewAI text", "tool_result": "tool result"}
_WHY_NO_CALL = {"skipped": "was skipped by its condition", "not_run": "did not run"}


def run_command(arguments: Namespace) -> ExitCode:
    """Print one call of one task: its first prompt, unless `--call` names another."""
    run = open_run(arguments)
    position = _chosen_task(run, arguments.task)
    task, labels = run.tasks[position], TaskLabels(run._trace)
    if not task.calls:
        why = _WHY_NO_CALL.get(task.status, "made no call")
        raise InputError(f"Task {labels.title(position)} {why}, so it has no prompt. {task.error or ''}".strip())
    # As in the explorer, the crew's own calls are numbered on from the task's.
    calls = (*task.calls, *run._trace.kickoff_of(position).crew_calls)
    first = next((number for number, call in enumerate(calls, 1) if call is task.first_prompt), 1)
    number = first if arguments.call is None else arguments.call
    if not 1 <= number <= len(calls):
        raise InputError(
            f"There is no call {number}: task {labels.title(position)} has {counted(len(calls), 'call')}, "
            "counted from 1."
        )
    notes = list(map(with_flags, run.notes))
    if arguments.format == "json":
        print(json.dumps({**_as_data(run, labels, position, calls, number), "notes": notes}, indent=2))
        return ExitCode.OK
    print(paragraphs(*_as_blocks(run, labels, position, calls, number)), flush=True)
    for note in notes:
        say(f"Note: {note}")
    return ExitCode.OK


def _chosen_task(run: Run, wanted: str | None) -> int:
    """Return the position of the task that `--task` names, or of the only task."""
    if not run.tasks:
        raise InputError("This run called no model, so it has no prompt to show.")
    if wanted is None and len(run.tasks) > 1:
        raise InputError(f"Say which task with --task: {task_choices(run._trace.outline, range(len(run.tasks)))}.")
    if wanted is None:
        return 0
    if not wanted.isdecimal() or any(task.name == wanted for task in run.tasks):
        return run._position(wanted)
    position = run._position(int(wanted))
    say(f"crewviz: --task {wanted} is a position, counted from 0, and so means task {position + 1}.")
    return position


def _origin(labels: TaskLabels, segment: Segment) -> str:
    """Return a few words for who wrote a segment, such as "context from 2 draft"."""
    kind = _ORIGINS.get(segment.kind, segment.kind)
    return kind if segment.source is None else f"{kind} from {labels.title(segment.source)}"


def _as_data(run: Run, labels: TaskLabels, position: int, calls: Sequence[Call], number: int) -> dict[str, Any]:
    """Return a call as JSON data, with a line on each of the task's calls."""
    task, call, outline = run.tasks[position], calls[number - 1], run._trace.outline
    segments = [
        {
            "origin": _origin(labels, each),
            **asdict(each),
            "source_name": None if each.source is None else outline.node_name(each.source),
            "role": None if each.message is None else call.envelopes[each.message].role,
        }
        for each in call.segments
    ]
    return {
        "task": position,
        "task_name": task.name,
        "status": task.status,
        "is_scripted": run._trace.origin == "rehearsal",
        **_summary(number, call),
        "segments": segments,
        "messages": call.messages,
        "reply": call.reply,
        "error": call.error,
        "answer": task.output,
        "calls": [_summary(*each) for each in enumerate(calls, 1)],
    }


def _summary(number: int, call: Call) -> dict[str, Any]:
    facts = ("purpose", "agent", "model", "input_tokens", "output_tokens")
    return {"call": number, **{name: getattr(call, name) for name in facts}}


def _as_blocks(run: Run, labels: TaskLabels, position: int, calls: Sequence[Call], number: int) -> Iterator[list[str]]:
    """Yield the text's paragraphs: a heading, the tokens by origin, each message, the reply and the other calls."""
    task, call = run.tasks[position], calls[number - 1]
    who = ", ".join(shorten(each, 60) for each in (call.agent, call.model) if each)
    yield [f"Task {labels.title(position)}, call {number} of {len(calls)} ({_purpose(call)}){f': {who}' * bool(who)}"]
    tokens: Counter[str] = Counter()
    for segment in call.segments:
        tokens[_origin(labels, segment)] += segment.tokens
    rows = [(origin, f"{count:,}") for origin, count in tokens.items() if count]
    yield table([("Origin", "Tokens"), *rows, ("All", f"{call.input_tokens:,}")])
    for message in dict.fromkeys(segment.message for segment in call.segments):
        lines = [f"== {'beside the messages' if message is None else f'{call.envelopes[message].role} message'} =="]
        for group in group_by_origin(segment for segment in call.segments if segment.message == message):
            if (text := "".join(segment.text for segment in group)).strip():
                lines += [f"[{_heading(labels, group)}]", *_indented(text)]
        yield lines
    if call.error is None:
        scripted = "replayed " if run._trace.replays_a_recording else "scripted " * (run._trace.origin == "rehearsal")
        yield [f"== {scripted}reply, {counted(call.output_tokens, 'token')} ==", *_indented(call.reply)]
    else:
        yield ["== no reply ==", *_indented(call.error)]
    if task.output and task.output != call.reply:
        yield ["== the task's answer, as passed on ==", *_indented(task.output)]
    if len(calls) > 1:
        rows_of_calls = (
            (str(place), _purpose(each), shorten(each.agent, 30), f"{each.input_tokens:,}", f"{each.output_tokens:,}")
            for place, each in enumerate(calls, 1)
        )
        yield table([("--call", "Purpose", "Agent", "Input", "Output"), *rows_of_calls], 3)


def _purpose(call: Call) -> str:
    return call.purpose.replace("_", " ") + (", for the whole crew" if call.task is None else "")


def _heading(labels: TaskLabels, group: Sequence[Segment]) -> str:
    """Return the origin, details and size of a stretch of the prompt."""
    own = [segment for segment in group if segment.kind != "framing"]
    origin = _origin(labels, (own or group)[0])
    details = dict.fromkeys(segment.via or (segment.label if segment.source is None else "") for segment in own)
    detail = shorten(", ".join(filter(None, details)), 80)
    size = counted(tokens_of(group), "token") + (" with CrewAI's words" if 0 < len(own) < len(group) else "")
    return "; ".join(filter(None, [f"{origin}: {detail}" if detail else origin, size, "sent again" * group[0].resent]))


def _indented(text: str) -> list[str]:
    """Return a text's lines, indented so that none can pass for a heading."""
    return [line and f"    {line}" for line in text.strip("\n").split("\n")]
