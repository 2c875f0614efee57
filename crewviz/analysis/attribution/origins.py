"""Says where each part of a message came from, using the texts that CrewAI was seen to build it from."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from crewviz.analysis.attribution.drafts import AS_WRITTEN, KickoffDraft
from crewviz.analysis.attribution.pieces import (
    FRAMING,
    UNKNOWN,
    Block,
    Piece,
    cut,
    fill_template,
    joined,
    literals,
    search,
)
from crewviz.model.calls import Purpose, SegmentPart
from crewviz.model.capture import ActingAgent, AgentTexts, Assignment, CallStarted, Message
from crewviz.model.trace import TaskField

_AGENT_FIELDS = ("role", "goal", "backstory")
_TEMPLATE_SLOT = re.compile(r"\{\{ \.\w+ \}\}")
_JSON_STRING = re.compile(r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"')
_LONGEST_PLAIN_WORDING = 4_000
_NEVER_GET_THE_CONTEXT: tuple[Purpose, ...] = ("memory", "planning", "guardrail")
_EARLIER_REPLY = Piece("", "history", "the model's earlier reply")
_TOOL_RESULT = Piece("", "tool_result", "tool result")
_SCHEMA = Piece("", "schema", "output schema, in the prompt")
_ADVICE = Piece("", "agent", "advice from crewai train")
_FILE_LIST = Piece("", "task", "list of input files")
_LISTED_FILES = re.compile(r'(?:^.*\bfiles\b.*:\n)?(?:^ +- ".*" \(.*\)$\n?)+', re.MULTILINE)
# Messages that are one of CrewAI's templates, by section and name, with what fills its one slot.
_WHOLE_MESSAGES = {
    ("slices", "summarize_instruction"): Piece("", "history", "the conversation, to be summarised"),
    ("slices", "summary"): Piece("", "history", "summary of the conversation"),
    ("slices", "iteration_budget_warning"): FRAMING,
    ("errors", "guardrail_feedback"): Piece("", "feedback", "the guardrail's complaint"),
}
# In these hidden calls, what is neither quoted from the task nor fixed wording can only have one author.
_AUTHOR_OF_THE_REST: dict[Purpose, Piece] = {
    "memory": Piece("", "memory", "facts and scopes that memory is filing"),
    "routing": Piece("", "task", "the models and the request, as the router is shown them"),
}


class Origins:
    """A finder of the origin of each part of one request's messages."""

    def __init__(self, draft: KickoffDraft, call: CallStarted, purpose: Purpose) -> None:
        self._draft = draft
        self._wording = draft.wording
        self._conversation = draft.conversation(call.conversation)
        self._call = call
        self._purpose = purpose
        self._agent = call.agent or ActingAgent(AgentTexts("", "", ""))

    def of_message(self, index: int, message: Message) -> list[Piece]:
        """Cut the request's message at this index into pieces by origin."""
        text = "".join(message.text)
        if index < self._call.carried_over:
            return [Piece(text, "history", "the agent's earlier conversation")] if text else []
        if message.role == "tool" and message.name in self._agent.knowledge_tools:
            return [Piece(text, "knowledge", f"found by {message.name}")] if text else []
        if message.role == "tool":
            label = f"result of {message.name or 'a tool'}"
            return self._tool_result(text, Piece("", "tool_result", label, part=self.part_of_tool(message.name)))
        if message.role == "assistant":
            return self._earlier_reply(text)
        if self._purpose == "conversion" and self._wording.begins_like(text, "formatted_task_instructions"):
            return [Piece(text, "schema", "schema to convert to")]
        for (section, template), content in _WHOLE_MESSAGES.items():
            if pieces := self._wording.split_as_template(text, template, content, section):
                return pieces
        # Each part is looked for only where CrewAI puts it, since an upstream output may quote a whole prompt.
        blocks = list(self._agent_blocks()) if index == self._call.carried_over else []
        if (task := self._call.assignment) and message.role != "system" and self._opens_conversation(index):
            task_blocks = [self._fill_tools_in_block(block) for block in self._task_blocks(task) if block]
            # With custom templates, older versions of CrewAI send the task twice.
            blocks += task_blocks * (2 if self._agent.texts.prompt_template else 1)
        return cut(text, blocks, self._explain_gap)

    def part_of_tool(self, name: str | None) -> SegmentPart | None:
        """Return the segment part that marks CrewAI's own memory or coworker tools, or None for any other tool."""
        if name in self._agent.memory_tools:
            return "memory_tool"
        return "coworker_tool" if name in self._agent.coworker_tools else None

    def _opens_conversation(self, index: int) -> bool:
        """Return whether the message at this index comes before the model's first reply to this task."""
        return not any(message.role == "assistant" for message in self._call.messages[self._call.carried_over : index])

    def _earlier_reply(self, text: str) -> list[Piece]:
        """Cut an assistant message into the model's reply and any tool result that follows the reply.

        Without native tool calling, CrewAI appends the tool's result to the reply that asked for it.
        """
        marker = self._wording.template("observation")
        reply, marker, result = text.partition(marker) if marker else (text, "", "")
        pieces = [_EARLIER_REPLY.holding(reply), FRAMING.holding(marker)]
        return [piece for piece in pieces if piece.text] + self._tool_result(result, _TOOL_RESULT)

    def _tool_result(self, text: str, origin: Piece) -> list[Piece]:
        """Cut a tool's result into the recalled memory records that it quotes, and the rest, credited to `origin`."""
        recalled = list(self._conversation.recalled) if self._conversation else []
        if any(piece.text in text for piece in recalled):
            return search(text, recalled, origin)
        return [origin.holding(text)] if text else []

    def _agent_blocks(self) -> Iterator[Block]:
        """Yield the blocks that CrewAI builds from the agent: its role, goal and backstory, then its tool list."""
        if self._call.agent is not None:
            yield fill_template(self._wording.template("role_playing"), _identity(self._agent.texts))
            if self._agent.tool_names:
                yield [Piece(self._fill_tools(self._wording.template("tools")), "tools", "tool list, as text")]

    def _task_blocks(self, task: Assignment) -> Iterator[Block]:
        """Yield the blocks of a task's prompt, in the order in which CrewAI joins them."""
        description = self._task_text(task, "description")
        slots = {"expected_output": self._task_text(task, "expected_output")}
        expected = [FRAMING.holding("\n"), *fill_template(self._wording.template("expected_output"), slots)]
        conversation = None if self._purpose in _NEVER_GET_THE_CONTEXT else self._conversation
        context = conversation.context if conversation else []
        # Context with no text cannot be looked for. It stands wherever the task's text does.
        unseen = [] if any(piece.text for piece in context) else context
        yield [*description, *self._trigger_and_files(task, joined(expected)), *expected, *unseen]
        if task.schema:
            yield [_SCHEMA.holding(task.schema)]
        if not unseen:
            yield context
        if conversation is not None:
            yield from ([piece] for piece in conversation.recalled)
            if task.recollection.strip():
                yield [Piece(task.recollection, "memory", "what memory recalled")]
            agent = self._agent
            owners = {
                "the agent's": agent.own_knowledge,
                "the crew's": agent.crew_knowledge,
                "found in": agent.knowledge,
            }
            yield from ([Piece(found, "knowledge", f"{whose} knowledge")] for whose, found in owners.items() if found)
            if task.advice:
                yield search(task.advice, self._wording.pieces, _ADVICE)

    def _trigger_and_files(self, task: Assignment, expected: str) -> list[Piece]:
        """Return the pieces between the description and the expected output: a trigger's payload, then a file list."""
        end = task.statement.rfind(expected)
        if end <= len(task.description) or not task.statement.startswith(task.description):
            return []
        added, pieces = task.statement[len(task.description) : end], []
        lead, colon, rest = added.partition(": ")
        if task.trigger_payload and rest.startswith(task.trigger_payload):
            pieces = [*self._explain_gap(lead + colon), Piece(task.trigger_payload, "task", "trigger payload")]
            added = rest.removeprefix(task.trigger_payload)
        heading = added.lstrip().partition("\n")[0]
        if heading and self._wording.as_framing(heading):
            return [*pieces, _FILE_LIST.holding(added)]
        return [*pieces, *self._explain_gap(added)] if added else pieces

    def _fill_tools_in_block(self, block: Block) -> Block:
        """Return the block with `{tools}` and `{tool_names}` filled in.

        CrewAI fills these in last, even inside a task's text or an upstream output.
        """
        if self._purpose == "knowledge":
            return block
        return [piece.holding(self._fill_tools(piece.text)) if "{tool" in piece.text else piece for piece in block]

    def _fill_tools(self, text: str) -> str:
        """Return the text with the agent's tools in place of `{tools}` and `{tool_names}`."""
        return text.replace("{tool_names}", self._agent.tool_names).replace("{tools}", self._agent.tool_list)

    def _task_text(self, task: Assignment, field: TaskField) -> list[Piece]:
        """Return the task's description or expected output, cut into pieces by author."""
        if task.is_crews_own and self._call.task is not None:
            return self._draft.tasks[self._call.task].texts[field]
        text: str = getattr(task, field)
        if self._conversation is not None and self._conversation.delegated:
            by_crewai = field == "expected_output"
            return [FRAMING.holding(text) if by_crewai else Piece(text, "task", "request from the delegating agent")]
        return list(self._explain_gap(text)) if self._purpose == "planning" else [AS_WRITTEN[field].holding(text)]

    def _explain_gap(self, gap: str) -> Sequence[Piece]:
        """Attribute text that lies between the expected blocks, by searching it for every known text."""
        if len(gap) <= _LONGEST_PLAIN_WORDING and (framing := self._wording.as_framing(gap)):
            return framing
        # Older versions of CrewAI build the schema's text where capture cannot see it.
        if schema := self._wording.split_as_template(gap.removeprefix("\n"), "formatted_task_instructions", _SCHEMA):
            return [FRAMING.holding("\n"), *schema] if gap.startswith("\n") else schema
        rest = _AUTHOR_OF_THE_REST.get(self._purpose, UNKNOWN)
        files = map(_FILE_LIST.holding, _LISTED_FILES.findall(gap))
        return search(gap, [*self._quotable, *files, *self._wording.pieces], rest)

    @cached_property
    def _quotable(self) -> list[Piece]:
        """The known texts that a hidden call, a custom template or an edited prompt may hold anywhere."""
        call, tasks = self._call, self._draft.tasks
        concerned = tasks if call.task is None else [tasks[call.task]]
        pieces = [piece for task in concerned for text in task.texts.values() for piece in text]
        pieces += [piece for agent in call.crew_agents for piece in _agent_pieces(agent)]
        pieces += [Piece(text, "tools", "tool") for text in call.crew_tools]
        if self._purpose == "planning" or self._agent.plans:
            numbers = range(1, max(len(tasks), self._agent.most_steps) + 1)
            pieces += [FRAMING.holding(str(number)) for number in numbers]
        if call.task is not None:
            pieces += self._quotable_from_task(call.task)
        if self._conversation is not None:
            pieces += self._conversation.recalled
            if self._conversation.delegated and call.assignment:
                pieces += [piece for field in AS_WRITTEN for piece in self._task_text(call.assignment, field)]
        return [*pieces, *_agent_pieces(self._agent.texts)]

    def _quotable_from_task(self, position: int) -> Iterator[Piece]:
        """Yield the texts of a task that a call may quote: upstream outputs, answers, plans and guardrail rules."""
        task = self._draft.tasks[position]
        yield from task.upstream
        yield from (Piece(answer, "history", "the task's own answer") for answer in task.answers)
        plans = (call.reply for call in task.calls.values() if call.purpose == "planning")
        yield from (Piece(text, "history", "the agent's plan") for plan in plans for text in _strings_in(plan))
        rules = (function for function in self._draft.outline.tasks[position].functions if function.judged_by_model)
        yield from (Piece(rule.source or "", "task", "guardrail rule") for rule in rules)


def _identity(agent: AgentTexts) -> dict[str, list[Piece]]:
    """Return the agent's role, goal and backstory as pieces, by their slots in CrewAI's template."""
    return {name: [Piece(getattr(agent, name), "agent", name)] for name in _AGENT_FIELDS}


def _agent_pieces(agent: AgentTexts) -> Iterator[Piece]:
    """Yield every text that an agent can bring to a prompt: identity, custom templates, skills, date and tools."""
    yield from (piece for [piece] in _identity(agent).values())
    for template in (agent.system_template, agent.prompt_template, agent.response_template):
        for stretch in _TEMPLATE_SLOT.split(template):
            texts = [*literals(stretch), *literals(stretch.rstrip())]
            yield from (Piece(text, "agent", "custom template") for text in texts)
    yield from (Piece(agent.skills, "agent", "skills"), Piece(agent.date, "agent", "date"))
    yield from (Piece(text, "tools", "tool") for text in agent.tools)


def _strings_in(reply: str) -> list[str]:
    """Return the reply, followed by each JSON string inside the reply, decoded."""
    return [reply, *map(json.loads, _JSON_STRING.findall(reply))]
