"""Checkers for the exercises on output models, callbacks and the four patterns together."""

from __future__ import annotations

from typing import Any

from crewviz.analysis.wording import counted, quote
from crewviz.api.run import Run
from crewviz.api.verbs import rehearse
from crewviz.course.checkers.calling import assigns_attribute
from crewviz.course.checkers.reading import context_of, prompt_segments, prompt_text, require_tasks, task_outline
from crewviz.course.verdict import Verdict, correct, not_yet

_SCHEMA_BUDGET = 350
_NEEDED_FIELDS = {"price": "int", "faults": "list[str]"}

# Not the lesson's own number, so that an answer has to handle any card.
_CARD = "5105 1051 0510 5100"
_COMPLAINT = f"Order 7731 arrived with a cracked lid. Please refund the card {_CARD} by Friday."

_MYTH = "pulled by a circus elephant"
_TRUTH = "The tram line opened in 1903."


def slim_the_schema(crew: object) -> Verdict:
    """Check that the crew's output model fits the token budget, and keeps the fields that the shop needs."""
    run = rehearse(crew)
    require_tasks(run, ["appraise", "advert"])
    model = task_outline(run, "appraise").output_model
    if model is None or model.argument != "output_pydantic":
        return not_yet("“appraise” has no `output_pydantic`. That is cheap, but the shop's code needs its object.")
    types = {field.name: field.type for field in model.fields}
    tokens = sum(segment.tokens for segment in prompt_segments(run, "appraise") if segment.kind == "schema")
    if model.name == "Appraisal" and tokens > _SCHEMA_BUDGET:
        return not_yet(
            f"The crew has `Appraisal`, whose schema costs {tokens:,} tokens. Give `bike_shop` a shorter model."
        )
    for name, wanted in _NEEDED_FIELDS.items():
        if types.get(name, "").lower().removeprefix("typing.") != wanted:
            has = f"has it as `{types[name]}`" if name in types else "does not have it"
            return not_yet(f"The shop's code reads `{name}: {wanted}`, and your model {has}.")
    if tokens > _SCHEMA_BUDGET:
        return not_yet(
            f"The schema costs {tokens:,} tokens, and the budget is {_SCHEMA_BUDGET}. Every field, description "
            f"and docstring is sent twice, and the model has {counted(len(types), 'field')}."
        )
    return correct(f"The schema costs {tokens:,} tokens, and the shop's code still gets a typed price and faults.")


def hide_the_card(crew: Any) -> Verdict:
    """Check that a card number is removed before the reply task, and that the rest of the complaint is kept."""
    require_tasks(rehearse(crew), ["transcribe", "reply"])
    # CrewAI takes a guardrail that is text for a rule, which it asks a model to judge by.
    for task in getattr(crew, "tasks", ()):
        if isinstance(task.guardrail, str) and task.guardrail.isidentifier():
            return not_yet(f"The guardrail {quote(task.guardrail)} is text. Write the function's name with no quotes.")
    run = rehearse(crew, outputs={"transcribe": _COMPLAINT}, run_callbacks=True)
    told = prompt_text(run, "reply")
    if _CARD in told:
        return _explain_leaked_card(run, crew)
    if left := [group for group in _CARD.split() if group in told]:
        return not_yet(f"Part of the card number, {left[0]}, still reached “reply”. Hide all sixteen digits.")
    if lost := [part for part in ("7731", "cracked lid", "Friday") if part not in told]:
        return not_yet(f"The card is gone, but so is “{lost[0]}”, which the reply needs. The test was: “{_COMPLAINT}”")
    return correct(f"“reply” was told: “{run.task('transcribe').output}”")


def _explain_leaked_card(run: Run, crew: Any) -> Verdict:
    """Return the verdict that says why the card number reached the reply task."""
    invocations, too_late = run.task("transcribe").invocations, run.task("reply").invocations
    if not invocations and too_late:
        kind = too_late[0].function.kind
        return not_yet(f"Your {kind} is on “reply”, so it runs after “reply” has been told the card number.")
    if not invocations:
        return not_yet("“transcribe” has no callback or guardrail, so the card number reaches “reply” whole.")
    leaked = f"This customer's card, {_CARD}, still reached “reply”."
    no_match = "so your pattern matched nothing. Does it allow for the spaces, and for any digits?"
    if any(invocation.after != invocation.before for invocation in invocations):
        return not_yet(f"{leaked} Your edit to `output.raw` left it in.")
    if any(assigns_attribute(task.callback, "raw") for task in getattr(crew, "tasks", ())):
        return not_yet(f"{leaked} `output.raw` came out as it went in, {no_match}")
    if any(invocation.passed for invocation in invocations):
        return not_yet(
            f"{leaked} Your guardrail returned the text as it was. If it has a pattern, that matched nothing."
        )
    if returned := [invocation.ignored_return for invocation in invocations if invocation.ignored_return is not None]:
        if _COMPLAINT in returned:
            dropped = "Also, CrewAI drops what a callback returns."
            return not_yet(f"{leaked} Your callback returned the text unchanged, {no_match} {dropped}")
        return not_yet("Your callback returned a value, and CrewAI dropped it. The card number reached “reply”.")
    return not_yet(f"{leaked} Your function left `output.raw` as it was.")


def stop_the_myth(crew: Any) -> Verdict:
    """Check that a false claim cannot reach the writer, while the true claims and the researcher's memory remain."""
    myth = f"The first tram was {_MYTH}."
    outputs = {"research": {"claims": [_TRUTH, myth]}, "fact_check": f"TRUE: {_TRUTH}\nFALSE: {myth}"}
    require_tasks(rehearse(crew), ["research", "fact_check", "write"])
    run = rehearse(crew, outputs=outputs, run_callbacks=True)
    if carriers := [segment for segment in prompt_segments(run, "write") if _MYTH in segment.text]:
        if run._trace.outline.memory and all(segment.kind == "memory" for segment in carriers):
            return _explain_shared_memory(crew)
        return not_yet(f"The elephant still reaches “write”, through {carriers[0].kind} ({carriers[0].label}).")
    if "research" not in context_of(run, "fact_check"):
        return not_yet("“fact_check” no longer gets the research, so it has nothing to check.")
    if _TRUTH not in prompt_text(run, "write"):
        return not_yet("The elephant is gone, but so are the true claims. “write” must still get the fact check.")
    if not task_outline(run, "research").memory:
        return not_yet("The elephant is gone, but the researcher has lost its memory too. Give it one of its own.")
    return correct("The researcher remembers, and the only way to the writer now leads through the fact check.")


def _explain_shared_memory(crew: Any) -> Verdict:
    """Return the verdict for a false claim that reached the writer through the crew's memory."""
    recalled = "The elephant still reaches “write”, through memory."
    # The lesson's own researcher is given `memory=False`.
    if opted_out := [agent.role for agent in getattr(crew, "agents", ())[1:] if agent.memory is False]:
        return not_yet(f"{recalled} With `memory=False`, “{opted_out[0]}” has none of its own, and uses the crew's.")
    return not_yet(f"{recalled} The crew has one, which the writer searches.")
