"""Exercises on output models, callbacks and the four patterns together."""

from __future__ import annotations

import re

from crewviz.api.verbs import rehearse
from crewviz.course.judges.reading import context_of, declared, prompt_text, require_tasks, segments
from crewviz.course.verdict import Verdict, correct, not_tried, not_yet

_SCHEMA_BUDGET = 350
_NEEDED_FIELDS = {"price": "int", "faults": "list[str]"}
_STARTING_FIELDS = ["price", "faults", "frame_size", "colour", "history", "reasoning"]

# Not the lesson's own number, so that an answer has to handle any card.
_CARD = "5105 1051 0510 5100"
_COMPLAINT = f"Order 7731 arrived with a cracked lid. Please refund the card {_CARD} by Friday."
_EMPTY_FUNCTION = re.compile(r"\):\s+pass\s*(#.*)?\s*$")

_MYTH = "pulled by a circus elephant"
_TRUTH = "The tram line opened in 1903."


def slim_the_schema(crew: object) -> Verdict:
    run = rehearse(crew)
    require_tasks(run, ["appraise", "advert"])
    model = declared(run, "appraise").output_model
    if model is None or model.argument != "output_pydantic":
        return not_yet("“appraise” has no `output_pydantic`. That is cheap, but the shop's code needs its object.")
    types = {field.name: field.type for field in model.fields}
    tokens = sum(segment.tokens for segment in segments(run, "appraise") if segment.kind == "schema")
    if list(types) == _STARTING_FIELDS and all(field.description for field in model.fields) and tokens > _SCHEMA_BUDGET:
        return not_tried(f"The model still has all six fields, and its schema costs {tokens:,} tokens.")
    for name, wanted in _NEEDED_FIELDS.items():
        if types.get(name, "").lower().removeprefix("typing.") != wanted:
            has = f"has it as `{types[name]}`" if name in types else "does not have it"
            return not_yet(f"The shop's code reads `{name}: {wanted}`, and your model {has}.")
    if tokens > _SCHEMA_BUDGET:
        return not_yet(
            f"The schema costs {tokens:,} tokens, and the budget is {_SCHEMA_BUDGET}. Every field, description "
            f"and docstring is sent twice, and the model has {len(types)} fields."
        )
    return correct(f"The schema costs {tokens:,} tokens, and the shop's code still gets a typed price and faults.")


def hide_the_card(crew: object) -> Verdict:
    run = rehearse(crew, outputs={"transcribe": _COMPLAINT}, run_callbacks=True)
    require_tasks(run, ["transcribe", "reply"])
    firings, told = run.task("transcribe").firings, prompt_text(run, "reply")
    if _CARD in told:
        if any(firing.ignored_return is not None for firing in firings):
            return not_yet("Your callback returned its text, and CrewAI dropped it. The card number reached “reply”.")
        if all(_EMPTY_FUNCTION.search(firing.function.source or "") for firing in firings):
            return not_tried("The callback does nothing yet, so a card number reaches “reply” whole.")
        return not_yet(f"This customer's card, {_CARD}, still reached “reply”. Is it gone from `output.raw`?")
    if left := [group for group in _CARD.split() if group in told]:
        return not_yet(f"Part of the card number, {left[0]}, still reached “reply”. Hide all sixteen digits.")
    if lost := [part for part in ("7731", "cracked lid", "Friday") if part not in told]:
        return not_yet(f"The card is gone, but so is “{lost[0]}”, which the reply needs. The test was: “{_COMPLAINT}”")
    return correct(f"“reply” was told: “{run.task('transcribe').output}”")


def stop_the_myth(crew: object) -> Verdict:
    myth = f"The first tram was {_MYTH}."
    outputs = {"research": {"claims": [_TRUTH, myth]}, "fact_check": f"TRUE: {_TRUTH}\nFALSE: {myth}"}
    run = rehearse(crew, outputs=outputs, run_callbacks=True)
    require_tasks(run, ["research", "fact_check", "write"])
    outline = run._trace.outline
    routes = {segment.kind: segment for segment in segments(run, "write") if _MYTH in segment.text}
    if outline.memory and list(routes) == ["memory"] and not any(agent.memory for agent in outline.agents):
        return not_tried("The whole crew still shares one memory, and the writer recalls the elephant from it.")
    for kind, segment in routes.items():
        return not_yet(f"The elephant still reaches “write”, through {kind} ({segment.label}).")
    if "research" not in context_of(run, "fact_check"):
        return not_yet("“fact_check” no longer gets the research, so it has nothing to check.")
    if _TRUTH not in prompt_text(run, "write"):
        return not_yet("The elephant is gone, but so are the true claims. “write” must still get the fact check.")
    if not declared(run, "research").memory:
        return not_yet("The elephant is gone, but the researcher has lost its memory too. Give it one of its own.")
    return correct("The researcher remembers, and the only way to the writer now leads through the fact check.")
