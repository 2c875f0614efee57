"""A reply and its usage in each provider's protocol, whole or streamed."""

import json
import re
import struct
from zlib import crc32


def usage_in(protocol, usage):
    """Each protocol leaves out what its provider does not report."""
    read, written, thought = usage.cached_tokens, usage.cache_write_tokens, usage.reasoning_tokens
    given, made = usage.input_tokens, usage.output_tokens
    if protocol in ("chat", "responses", "decisions"):
        into, out = ("prompt", "completion") if protocol == "chat" else ("input", "output")
        return {
            f"{into}_tokens": given,
            f"{out}_tokens": made,
            "total_tokens": given + made,
            f"{into}_tokens_details": {"cached_tokens": read, **({"cache_write_tokens": written} if written else {})},
            f"{out}_tokens_details": {"reasoning_tokens": thought},
        }
    return {
        "anthropic": {
            "input_tokens": given - read - written,
            "output_tokens": made,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
        },
        "gemini": {
            "promptTokenCount": given,
            "candidatesTokenCount": made - thought,
            "thoughtsTokenCount": thought,
            "cachedContentTokenCount": read,
            "totalTokenCount": given + made,
        },
        "bedrock": {
            "inputTokens": given - read - written,
            "outputTokens": made,
            "cacheReadInputTokens": read,
            "cacheWriteInputTokens": written,
            "totalTokens": given + made,
        },
    }.get(protocol, {"prompt_eval_count": given, "eval_count": made})


def with_reasoning_beside(raw):
    """As xAI and some gateways report it: within the total, and not within the completion."""
    return {**raw, "completion_tokens": raw["completion_tokens"] - raw["completion_tokens_details"]["reasoning_tokens"]}


class CutOff(str):
    """An answer that ends at the limit on output tokens."""


_AT_THE_LIMIT = {
    '"finish_reason": "stop"': '"finish_reason": "length"',
    '"end_turn"': '"max_tokens"',
    '"STOP"': '"MAX_TOKENS"',
    '"done_reason": "stop"': '"done_reason": "length"',
}


def reply(protocol, request, answer, usage, number, streams):
    """The content type and the body."""
    call = None
    if isinstance(answer, CutOff):
        pass
    elif isinstance(answer, dict):
        function = answer["tool_calls"][0]["function"]
        call = {"id": f"call_{number}", "name": function["name"], "arguments": json.loads(function["arguments"])}
    elif name := _tool_for_the_answer(request):
        call = {"id": f"call_{number}", "name": name, "arguments": json.loads(answer)}
    whole, events = _PROTOCOLS[protocol](request, None if call else answer, call, usage, number)
    if isinstance(answer, CutOff):
        text = json.dumps([whole, events])
        for ordinary, cut in _AT_THE_LIMIT.items():
            text = text.replace(ordinary, cut)
        whole, events = json.loads(text)
    if not streams:
        return "application/json", json.dumps(whole).encode()
    if protocol == "bedrock":
        return "application/vnd.amazon.eventstream", b"".join(_aws_frame(*event) for event in events)
    if protocol.startswith("ollama"):
        return "application/x-ndjson", "".join(f"{json.dumps(event)}\n" for event in events).encode()
    lines = [
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n" for event in events
    ]
    return "text/event-stream", "".join([*lines, "data: [DONE]\n\n" * (protocol == "chat")]).encode()


def _tool_for_the_answer(request):
    """The tool through which the client wants an output model, if it wants one so."""
    config = request.get("toolConfig", {})
    choice = request.get("tool_choice") or config.get("toolChoice") or config.get("functionCallingConfig")
    if isinstance(choice, dict):
        named = choice.get("function") or choice.get("tool") or choice
        if name := named.get("name") or next(iter(choice.get("allowed_function_names", ())), None):
            return name
    # Ollama has no way to force one, so go by its name, which is a class's.
    if named := re.search(r"'name': '([A-Z]\w+)'", f"{request.get('tools')} {request.get('prompt')}"):
        return named[1]
    return "structured_output" if '"structured_output"' in json.dumps([request.get("tools"), config]) else None


def _chat(request, text, call, usage, number):
    head = {"id": f"reply_{number}", "created": 0, "model": request["model"]}
    head["service_tier"] = request.get("service_tier", "default")
    message, finish = {"role": "assistant", "content": text}, "tool_calls" if call else "stop"
    if call:
        function = {"name": call["name"], "arguments": json.dumps(call["arguments"], ensure_ascii=False)}
        message["tool_calls"] = [{"index": 0, "id": call["id"], "type": "function", "function": function}]
    choice = {"index": 0, "message": message, "finish_reason": finish}
    chunk = {**head, "object": "chat.completion.chunk"}
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, [
        {**chunk, "choices": [{"index": 0, "delta": message}]},
        {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {**chunk, "choices": [], "usage": usage},
    ]


def _responses(request, text, call, usage, number):
    item = {"id": f"item_{number}", "status": "completed"}
    if call:
        arguments = json.dumps(call["arguments"], ensure_ascii=False)
        item.update(type="function_call", call_id=call["id"], name=call["name"], arguments=arguments)
    else:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        item.update(type="message", role="assistant", content=content)
    whole = {"id": f"resp_{number}", "object": "response", "created_at": 0, "model": request["model"]}
    whole.update(status="completed", output=[item], usage=usage, service_tier=request.get("service_tier", "default"))
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    return whole, [
        {"type": "response.created", "response": {**whole, "status": "in_progress", "output": [], "usage": None}},
        *([] if call else [{"type": "response.output_text.delta", "delta": text, **place}]),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def _anthropic(request, text, call, usage, number):
    if call:
        block = {"type": "tool_use", "id": call["id"], "name": call["name"], "input": call["arguments"]}
        empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(call["arguments"])}
    else:
        block, empty, delta = {"type": "text", "text": text}, {"text": ""}, {"type": "text_delta", "text": text}
    end = {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request["model"]}
    return {**head, **end, "content": [block], "usage": usage}, [
        {"type": "message_start", "message": {**head, "content": [], "usage": {**usage, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {**block, **empty}},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": usage},
        {"type": "message_stop"},
    ]


def _gemini(request, text, call, usage, number):
    part = {"functionCall": {"name": call["name"], "args": call["arguments"]}} if call else {"text": text}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP", "index": 0}
    whole = {"candidates": [candidate], "usageMetadata": usage, "responseId": f"reply_{number}"}
    return whole, [whole]


def _bedrock(request, text, call, usage, number):
    block, delta, start = {"text": text}, {"text": text}, []
    if call:
        use = {"toolUseId": call["id"], "name": call["name"]}
        block = {"toolUse": {**use, "input": call["arguments"]}}
        delta = {"toolUse": {"input": json.dumps(call["arguments"])}}
        start = [("contentBlockStart", {"contentBlockIndex": 0, "start": {"toolUse": use}})]
    end, figures = {"stopReason": "tool_use" if call else "end_turn"}, {"usage": usage, "metrics": {"latencyMs": 1}}
    return {"output": {"message": {"role": "assistant", "content": [block]}}, **end, **figures}, [
        ("messageStart", {"role": "assistant"}),
        *start,
        ("contentBlockDelta", {"contentBlockIndex": 0, "delta": delta}),
        ("contentBlockStop", {"contentBlockIndex": 0}),
        ("messageStop", end),
        ("metadata", figures),
    ]


def _aws_frame(kind, event):
    named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH{len(value)}s", len(name), name.encode(), 7, len(value), value.encode())
        for name, value in named.items()
    )
    payload = json.dumps(event).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", crc32(frame))


def _ollama(request, text, call, usage, number):
    if "prompt" in request:
        said = {"response": json.dumps({"name": call["name"], "arguments": call["arguments"]}) if call else text}
        nothing = {"response": ""}
    else:
        nothing = {"message": {"role": "assistant", "content": ""}}
        said = {"message": {"role": "assistant", "content": text or ""}}
        if call:
            said["message"]["tool_calls"] = [{"function": {"name": call["name"], "arguments": call["arguments"]}}]
    head, end = {"model": request["model"], "created_at": "2025-01-01T00:00:00Z"}, {"done": True, "done_reason": "stop"}
    return {**head, **said, **end, **usage}, [{**head, **said, "done": False}, {**head, **nothing, **end, **usage}]


def _decisions(request, text, call, usage, number):
    """It always takes the last choice."""
    return {
        "answers": [{"type": "choice", "choice": request["questions"][0]["choices"][-1]["value"]}],
        "usage": usage,
    }, []


_PROTOCOLS = {
    "decisions": _decisions,
    "chat": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock": _bedrock,
    "ollama_chat": _ollama,
    "ollama_generate": _ollama,
}
