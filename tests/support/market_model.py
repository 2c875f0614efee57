"""A stand-in model for the guides' market report, whose answers draw on some of their context and not on the rest."""

import random
import re

from tests.support.wire import prompt_of, tool_call

_WORDS = {
    "research": "sales growth survey region volume import retail season demand forecast",
    "analyse": "buyer fleet budget tender contract parent courier council trade rental",
    "outline": "section opening chart summary heading appendix table method theme close",
    "draft": "clearly steadily likely broadly often mostly nearly simply firmly lately",
}


def _prose(task, topic, size):
    return " ".join(random.Random(task + topic).choices(_WORDS[task].split(), k=size)) + "."


def answer(request):
    prompt = prompt_of(request)
    topic = re.search(r"(?:Get the facts|Report) on (.+)", prompt)[1]
    size = "".join(re.findall(r"\d+,\d{3} units", prompt)[:1]) or "an unknown size"
    buyer = "".join(re.findall(r"Dunlin Couriers", prompt)[:1]) or "someone"
    if "Size the market" in prompt:
        if sum(message["role"] == "tool" for message in request["messages"]) < (20 if topic == "tandems" else 1):
            return tool_call(
                "search", query=f"{topic} sales, page {len(request['messages']) // 2}, " + "any year, " * 20
            )
        return (
            f"The market is {random.Random(topic).randrange(20_000, 90_000):,} units. {_prose('research', topic, 400)}"
        )
    if "Rank the buyers" in prompt:
        return f"Of {size}, most go to Dunlin Couriers. {_prose('analyse', topic, 400)}"
    if "Plan the report" in prompt:
        return f"Lead with {buyer}. Then give three reasons to act now. {_prose('outline', topic, 200)}"
    if "Write the report" in prompt:
        plan = "Here are three reasons to act now. " * ("three reasons" in prompt)
        return f"Sales are {size}, led by {buyer}. {plan}{_prose('draft', topic, 400)}"
    return "".join(re.findall(r"Sales are .{600}", prompt)) or "There is no report."
