"""Turns each captured request into a `Call`: what it was for, its segments, and what of it had been sent before."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce

from crewviz.analysis.attribution.chains import ResponseChains
from crewviz.analysis.attribution.drafts import Conversation, KickoffDraft, PiecesByMessage
from crewviz.analysis.attribution.origins import Origins
from crewviz.analysis.attribution.pieces import UNKNOWN, Piece
from crewviz.analysis.attribution.rewriting import ClientInput, attribute_sent_request, client_inputs_of
from crewviz.analysis.tokens import count_tokens
from crewviz.analysis.wording import fault_note
from crewviz.model.calls import IN_CONVERSATION, Call, Envelope, Purpose, Segment, Usage
from crewviz.model.capture import CallEnded, CallStarted, Message, MessagesEdited, RequestSent, Text


class CallBuilder:
    """A builder of one kickoff's `Call` records, which it keeps up to date in the kickoff's draft."""

    def __init__(self, draft: KickoffDraft, chains: ResponseChains) -> None:
        self._draft = draft
        self._started: dict[int, tuple[CallStarted, Purpose]] = {}
        self._client_inputs: dict[int, list[ClientInput]] = {}
        self._chains = chains
        self._segments: dict[tuple[Piece, int | None, bool], Segment] = {}

    def start_call(self, call: CallStarted) -> None:
        """Add a call that has just begun to the draft, with its purpose and its segments."""
        calls = self._draft.calls_of(call.task)
        if call.outer is None:
            purpose = self._purpose(call)
        else:
            # A model that only wraps another makes no request of its own: the inner call is the real one.
            outer, purpose = self._started[call.outer]
            self._draft.calls_of(outer.task).pop(call.outer, None)
        self._started[call.number] = call, purpose
        segments = self._segments_of(call, purpose, self._conversation(call, purpose))
        role = call.agent.texts.role.strip() if call.agent else ""
        calls[call.number] = Call(
            self._draft.placement.position(call.task),
            purpose,
            call.model,
            _envelopes(call.messages),
            segments,
            agent=role,
            error="No reply had come yet.",
            started=call.time,
            provider=call.provider,
            cache_breakpoints=call.cache_breakpoints,
        )

    def apply_edit(self, edit: MessagesEdited) -> None:
        """Attribute a call again after a hook has changed its messages."""
        call, purpose = self._started[edit.call]
        calls = self._draft.calls_of(call.task)
        segments = self._segments_of(call._replace(messages=edit.messages), purpose, None)
        unedited = self._client_inputs.get(edit.call) or client_inputs_of(calls[edit.call])
        calls[edit.call] = replace(calls[edit.call], envelopes=_envelopes(edit.messages), segments=segments)
        # Some clients keep the system text from the hooks, and one sends the messages as they were.
        system = [each for each, message in zip(unedited, call.messages, strict=False) if message.role == "system"]
        self._client_inputs[edit.call] = [*system, *client_inputs_of(calls[edit.call]), *unedited[len(system) :]]

    def apply_sent_request(self, sent: RequestSent) -> None:
        """Replace a call's segments with those of the request that the provider's client really sent."""
        call, purpose = self._started[sent.call]
        calls, conversation = self._draft.calls_of(call.task), self._conversation(call, purpose)
        if sent.call not in calls:
            return
        inputs = self._client_inputs[sent.call] = self._client_inputs.get(sent.call) or client_inputs_of(
            calls[sent.call]
        )
        origins = Origins(self._draft, call, purpose)
        before = {each.text for each in conversation.latest.segments} if conversation and conversation.latest else ()
        segments = [
            self._segment(piece, index, piece.text in before if resent is None else resent)
            for index, piece, resent in attribute_sent_request(call, inputs, sent, origins.of_message)
        ]
        beside = (
            *self._chains.inherited_from(sent.previous_response, self._draft),
            *_pieces_beside_messages(sent.messages, sent.tools, sent.schemas, origins),
        )
        segments += [self._segment(piece, None, piece.text in before) for piece in beside]
        calls[sent.call] = replace(
            calls[sent.call],
            envelopes=_envelopes(sent.messages),
            segments=tuple(segments),
            cache_breakpoints=sent.cache_breakpoints,
        )

    def end_call(self, end: CallEnded) -> None:
        """Add the reply, the usage and any error to a call that has ended."""
        call, purpose = self._started[end.call]
        calls = self._draft.calls_of(call.task)
        if end.call in calls:
            calls[end.call] = replace(
                calls[end.call],
                reply=end.reply,
                output_tokens=count_tokens(end.reply),
                usage=reduce(Usage.__add__, end.usages) if end.usages else None,
                reply_usages=end.usages if len(end.usages) > 1 else (),
                error=end.error,
                seconds=end.seconds,
                service_tier=end.service_tier,
                client_retries=end.client_retries,
            )
            if end.response_id is not None:
                self._chains.add(end.response_id, calls[end.call], self._draft)
            if conversation := self._conversation(call, purpose):
                conversation.latest = calls[end.call]
        self._client_inputs.pop(end.call, None)
        if end.error is None and call.task is not None and self._conversation(call, purpose):
            self._draft.tasks[call.task].answers += dict.fromkeys((end.reply, end.printed))

    def _conversation(self, call: CallStarted, purpose: Purpose) -> Conversation | None:
        """Return the conversation that the call continues, or None for a hidden call.

        A hidden call is made during a conversation, but is no part of the conversation.
        """
        return self._draft.conversation(call.conversation) if purpose in IN_CONVERSATION else None

    def _purpose(self, call: CallStarted) -> Purpose:
        """Work out what a call is for: a first prompt, a tool round, a retry, a delegation or a hidden call."""
        conversation, messages = self._draft.conversation(call.conversation), call.messages
        if call.activity is not None:
            return call.activity
        # The call that forces a final answer names no task, but carries on the same conversation.
        if not (conversation and messages and (call.names_its_task or (0, messages[0].text) in conversation.sent)):
            return "other"
        if conversation.delegated:
            return "delegation"
        replies = [message for message in messages[call.carried_over :] if message.role == "assistant"]
        if replies and (
            replies[-1].tool_calls or self._draft.wording.template("observation") in "".join(replies[-1].text)
        ):
            return "tool_round"
        repeated = (len(messages) - 1, messages[-1].text) in conversation.sent
        return "retry" if conversation.is_retry or replies or repeated else "task"

    def _segments_of(
        self, call: CallStarted, purpose: Purpose, conversation: Conversation | None
    ) -> tuple[Segment, ...]:
        """Return the call's segments. If attribution fails, add a note and mark every message as of unknown origin."""
        try:
            return self._attribute_call(call, purpose, conversation)
        except Exception as fault:  # better an unexplained call than a lost one
            self._draft.notes[fault_note(fault)] = None
            texts = ("".join(message.text) for message in call.messages)
            return tuple(self._segment(UNKNOWN.holding(text), index, False) for index, text in enumerate(texts))

    def _attribute_call(
        self, call: CallStarted, purpose: Purpose, conversation: Conversation | None
    ) -> tuple[Segment, ...]:
        """Cut a call's messages and schemas into segments, and record in its conversation what was sent."""
        origins = Origins(self._draft, call, purpose)
        earlier: PiecesByMessage = {}
        if conversation is not None:
            earlier = conversation.sent if call.outer is None else conversation.sent_before
        sent: PiecesByMessage = {}
        segments: list[Segment] = []

        def add(index: int | None, text: Text, pieces: list[Piece]) -> None:
            resent = (index, text) in earlier
            sent[index, text] = pieces
            segments.extend([self._segment(piece, index, resent) for piece in pieces])

        for index, message in enumerate(call.messages):
            add(index, message.text, earlier.get((index, message.text)) or origins.of_message(index, message))
        schemas = [("response_format", call.response_schema)] if call.response_schema else []
        for piece in _pieces_beside_messages(call.messages, call.tools, schemas, origins):
            add(None, (piece.text,), [piece])
        if conversation is not None:
            conversation.sent_before, conversation.sent = earlier, sent
            if call.task is not None and conversation.recalled:
                held = {segment.text for segment in segments if segment.kind == "memory"}
                for piece, recall in conversation.recalled.items():
                    if piece.text in held:
                        self._draft.tasks[call.task].recalls.setdefault(recall.record, recall)
        return tuple(segments)

    def _segment(self, piece: Piece, message: int | None, resent: bool) -> Segment:
        """Return the one shared segment for this piece, counting its tokens on first use.

        An all-prior crew sends each output many times. It is counted and stored once.
        """
        key = (piece, message, resent)
        if (segment := self._segments.get(key)) is None:
            tokens = count_tokens(piece.text)
            segment = Segment(piece.kind, piece.source, piece.label, piece.text, tokens, message, resent, piece.part)
            self._segments[key] = segment
        return segment


def _envelopes(messages: tuple[Message, ...]) -> tuple[Envelope, ...]:
    return tuple(Envelope(message.role, message.extra) for message in messages)


def _pieces_beside_messages(
    messages: Iterable[Message], tools: Iterable[tuple[str, str]], schemas: Iterable[tuple[str, str]], origins: Origins
) -> Iterator[Piece]:
    """Yield the pieces that are sent beside the messages' text: tool calls, attachments and schemas."""
    for message in messages:
        yield from (Piece(text, "history", "tool call") for text in message.tool_calls)
        yield from (Piece("", "unknown", f"{attachment} part, not counted") for attachment in message.attachments)
    for name, schema in tools:
        yield Piece(schema, "tools", f"schema of {name}", part=origins.part_of_tool(name))
    for how, schema in schemas:
        yield Piece(schema, "schema", f"output schema, as {how}")
