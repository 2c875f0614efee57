"""Seeded random Flows, written out as Python, each of which knows which answers it passes to which prompts.

Every request starts with a mark of its own, so that the flows that really happened can be told from the step's side.
"""

import importlib.util
import json
import random
import re

from tests.support.sample_flows import state_edges, wordy
from tests.support.wire import prompt_of

HEAD = """
import asyncio, json
from concurrent.futures import ThreadPoolExecutor
from crewai.flow.flow import Flow, and_, listen, or_, router, start
from pydantic import BaseModel
from tests.support.sample_flows import agent, crew_of

LLM, TRUTH, WRITERS = None, set(), {}

class Notes(BaseModel):
    title: str
    points: list[str]

def ask(how, mark, text):
    prompt = f"[{mark}] Work from this: {text}"
    if how == "crew":
        return crew_of("work", f"[{mark}] Work from this: {{text}}", LLM).kickoff({"text": text}).raw
    if how == "typed":
        crew = crew_of("note", f"[{mark}] Take notes: {{text}}", LLM, output_pydantic=Notes)
        return crew.kickoff({"text": text}).pydantic
    return agent("Helper", LLM).kickoff(prompt).raw if how == "agent" else LLM.call(prompt)

def run(name, how, visit, text, vias, width):
    marks = [f"{name}-{visit}-{n}" for n in range(width or 1)]
    TRUTH.update((writer, mark, via) for mark in marks for source, via in vias for writer in WRITERS.get(source, ()))
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda mark: ask(how, mark, text), marks))
    WRITERS[name] = marks
    return answers if width else answers[0]

class Random(Flow):
"""
SPELLINGS = {
    "text": ["{}", "{}.upper()", "{}[:70]", "{}[-90:]", "{}[25:140]", "repr({})", "json.dumps({{'text': {}}})"],
    "list": ["repr({})", "json.dumps({})", "' '.join({})", "' / '.join(each[:80].lower() for each in {})"],
    "typed": ["{}.title", "{}.points[1]", "repr({})", "{}.model_dump_json()", "str({}.points)"],
}


class Writer:
    def __init__(self, seed):
        self.chance, self.lines, self.shapes = random.Random(seed), [], {}

    def spelt(self, source, value):
        return self.chance.choice(SPELLINGS[self.shapes[source]]).format(value)

    def step(self, decorator, visible, passer=None, visit="1", name=None):
        """It reads some of the `visible` fields, and perhaps the result of `passer` as its argument."""
        chance, name = self.chance, name or f"s{len(self.shapes)}"
        takes = passer is not None and chance.random() < 0.4
        sources = [each for each in visible if chance.random() < 0.5 and not (takes and each == passer)]
        parts = [self.spelt(each, f"self.state[{each!r}]") for each in sources]
        vias = [(each, f"state.{each}") for each in sources]
        if takes:
            parts.append(self.spelt(passer, "given"))
            vias.append((passer, "argument given"))
        width = chance.choice([0, 0, 0, 2, 3])
        how = chance.choice(["crew", "agent", "call", "call", *(() if width else ["typed"])])
        self.shapes[name] = "list" if width else "typed" if how == "typed" else "text"
        self.lines += [
            f"    @{decorator}",
            f"    def {name}(self{', given' * takes}):",
            f"        text = ' and also '.join([{', '.join(parts)}])",
            f"        answer = run({name!r}, {how!r}, {visit}, text, {vias!r}, {width})",
            f"        self.state[{name!r}] = answer",
            "        return answer",
        ]
        return name

    def router(self, after, body):
        self.lines += [
            f"    @router({after!r})",
            f"    def after_{after}(self):",
            *(f"        {line}" for line in body),
        ]

    def source(self):
        last = self.step("start()", [])
        done, trigger = [last], repr(last)
        for number in range(self.chance.randint(2, 3)):
            shape, passer = (
                self.chance.choice(["next", "join", "branch", "loop"]),
                last if trigger == repr(last) else None,
            )
            if shape == "join":
                sides = [self.step(f"listen({trigger})", done, passer) for _ in range(2)]
                done += sides
                last = self.step(f"listen(and_{tuple(sides)!r})", done)
            elif shape == "branch":
                done.append(last := self.step(f"listen({trigger})", done, passer))
                self.router(last, [f"return 'left{number}' if {self.chance.random() < 0.5} else 'right{number}'"])
                sides = [self.step(f"listen('{side}{number}')", done) for side in ("left", "right")]
                last = self.step(f"listen(or_{tuple(sides)!r})", done)
            elif shape == "loop":
                count = f"self.state.get('n{number}', 1)"
                first = self.step(f"listen(or_({trigger}, 'again{number}'))", done, visit=count)
                last = self.step(f"listen({first!r})", [*done, first], first, visit=count)
                enough = f"{count} > {self.chance.randint(2, 3)}"
                self.router(
                    last,
                    [f"self.state['n{number}'] = {count} + 1", f"return 'on{number}' if {enough} else 'again{number}'"],
                )
                done += [first, last]
                trigger = f"'on{number}'"
                continue
            else:
                last = self.step(f"listen({trigger})", done, passer)
            done.append(last)
            trigger = repr(last)
        self.step(f"listen({trigger})", done)
        return HEAD + "\n".join(self.lines) + "\n"


def random_flow(seed, folder, llm):
    """The module: its `Random` is the Flow, and its `TRUTH` gains the flows of each run."""
    file = folder / f"random_flow_{seed}.py"
    file.write_text(Writer(seed).source())
    spec = importlib.util.spec_from_file_location(file.stem, file)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.LLM = llm
    return module


def mark_in(prompt):
    return re.search(r"\[(s\d+-\d+-\d+)\]", prompt)[1]


def answer_for(request, *, quotes=False):
    """With quotation marks, line breaks and accents, for `repr` and JSON to escape."""
    prompt = prompt_of(request)
    mark = mark_in(prompt)

    def text(part):
        own = f'{wordy((mark, part), 5)} "Café" l\'été\n{wordy((mark, part, 2), 24)}'
        quoted = " ".join(prompt.partition("] ")[2].split()[:400])
        return f"{own} You said: {quoted} {wordy((mark, part, 3), 16)}" if quotes else own

    is_typed = "] Take notes" in prompt[: prompt.index(mark) + 30]
    return json.dumps({"title": text(0), "points": [text(1), text(2)]}) if is_typed else text(0)


def flows_found(run):
    marks = [mark_in("\n".join(message["content"] for message in task.first_prompt.messages)) for task in run.tasks]
    return {(marks[source], marks[target], via) for source, target, via in state_edges(run)}
