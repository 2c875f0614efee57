"""A support desk that is really recorded, against a loopback model with planted dependencies and planted faults.

`pricing` uses `research`, and `reply` uses `research` and `pricing`. Nothing uses `history`.
"""

import random
import re

from crewai.tools import tool

import crewviz
from tests.support.building import agent, crew_of, task
from tests.support.wire import Refusal, Wire, prompt_of, tool_call

NAMES = ("Okonjo", "Lindqvist", "Baptiste", "Nakagawa", "Ferreira", "Oyelaran", "Kowalczyk", "Haddad")
BIKES = ("Kestrel", "Dunlin", "Avocet", "Whimbrel")
FAULTS = ("tool-result", "loop", "retries", "long-input", "failure", "long-answer", "unsourced-detail")
_WORDS = {
    "page": "frame chain saddle brake lever spoke wheel fork pedal cable tyre valve rack lamp bell lock",
    "research": "dispatch depot pallet courier label parcel window invoice carton driver route stock shelf dock",
    "history": "spring visit earlier repair polite enquiry leaflet newsletter survey autumn showroom coffee chat",
    "pricing": "margin discount rebate tariff ledger credit balance surcharge deposit voucher levy quote",
    "reply": "thanks gladly soon welcome regards happy kindly shortly pleased enjoy warmly ride",
}


def prose(topic, size, rng):
    """Sentences in words that only this topic has."""
    words = rng.choices(_WORDS[topic].split(), k=size)
    return " ".join(" ".join(words[at : at + 9]).capitalize() + "." for at in range(0, size, 9))


def facts(ticket):
    rng = random.Random(ticket)
    return rng.choice(NAMES), rng.choice(BIKES), rng.randrange(10_000, 99_999), rng.randrange(1_100, 4_900)


class Desk:
    """Set `fault` to one of `FAULTS` to plant it in the next runs."""

    def __init__(self, wire, seed=0, model="gpt-4o"):
        self.fault, self._rng, self._llm = None, random.Random(seed), wire.llm(model)
        wire.answer, wire.reports_usage = self.answer, False

    def crew(self, **contexts):
        """`contexts` gives a task, by name, the names of the tasks that it lists."""

        @tool("read_page")
        def read_page(url: str) -> str:
            """Read a page of the order system."""
            name, bike, order, _ = facts(int(re.search(r"\d+", url)[0]))
            size = 12_000 if self.fault == "tool-result" and url.endswith("/a") else self._rng.randrange(90, 200)
            return f"Order {order} for Ms {name}: one {bike} cargo bike. {prose('page', size, self._rng)}"

        rejections = iter(range(3))

        def is_polite(output):
            return (False, "Be warmer.") if self.fault == "retries" and next(rejections, 3) < 3 else (True, output.raw)

        clerk, writer = agent("Clerk", self._llm, tools=[read_page]), agent("Writer", self._llm, max_retry_limit=0)
        tasks = {
            "research": task("research", clerk, description="Look up ticket {ticket}. The customer wrote: {message}"),
            "history": task("history", writer, description="Tell of this customer's past visits."),
            "pricing": task("pricing", writer, description="Work out the total."),
            "reply": task("reply", writer, description="Write to the customer.", guardrail=is_polite),
        }
        for name, sources in contexts.items():
            tasks[name].context = [tasks[source] for source in sources]
        return crew_of(*tasks.values(), name="Support desk")

    def record(self, ticket, fault=None, **contexts):
        self.fault, self._ticket = fault, ticket
        message = prose("page", 3000 if fault == "long-input" else self._rng.randrange(10, 60), self._rng)
        try:
            return crewviz.record(self.crew(**contexts), {"ticket": ticket, "message": message if fault else "Hello."})
        except crewviz.RunFailed as failure:
            return failure.run

    def answer(self, request):
        prompt, rng, size = prompt_of(request), self._rng, self._rng.randrange(90, 170)
        found = re.search(r"(?:Order|order) (\d+) for Ms (\w+): one (\w+)", prompt)
        if "Look up ticket" in prompt:
            done = sum(message["role"] == "tool" for message in request["messages"])
            if done < (14 if self.fault == "loop" else 1 + self._ticket % 2):
                return tool_call("read_page", url=f"orders/{self._ticket}/{chr(97 + done)}")
            return (
                f"It is order {found[1]} for Ms {found[2]}: one {found[3]} cargo bike. {prose('research', size, rng)}"
            )
        if "past visits" in prompt:
            return prose("history", 2500 if self.fault == "long-answer" else 2 * size, rng)
        if "Work out the total" in prompt:
            if self.fault == "failure":
                raise Refusal(500, "The server had an error.")
            return f"The {found[3] if found else 'bike'} comes to the list price. {prose('pricing', size, rng)}"
        if not found:
            return f"Dear customer, your bike is ready. {prose('reply', size * 3, rng)}"
        promise = " It has a 36-month warranty." * (self.fault == "unsourced-detail")
        priced = re.search(r"comes to the list price\. ((?:\w+ ){6})", prompt)
        return (
            f"Dear Ms {found[2]}, your {found[3]} is ready, as order {int(found[1]):,}.{promise} "
            f"{priced[1].strip() + '. ' if priced else ''}{prose('reply', size // 4, rng)}"
        )


def a_day():
    """The 24 runs of the docs' picture."""
    wire = Wire()
    desk, faults = Desk(wire), {6: "tool-result", 15: "loop", 20: "unsourced-detail"}
    runs = [desk.record(100 + number, faults.get(number)) for number in range(24)]
    wire.close()
    return runs
