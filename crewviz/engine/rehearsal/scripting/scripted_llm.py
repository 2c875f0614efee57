"""`ScriptedLLM`: a model that answers from a script, for real kickoffs that must stay offline."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import crewai
from pydantic import PrivateAttr

from crewviz.analysis import versions
from crewviz.engine.crew_outline import task_name
from crewviz.engine.crewai_version import require_crewai
from crewviz.engine.rehearsal.scripting.script import Script, check_fit, position_in_crew
from crewviz.engine.rehearsal.scripting.turns import Turn, as_turns, check_size
from crewviz.engine.request import Request, rough_token_count
from crewviz.model.errors import InputError

require_crewai(versions.CURRENT, "ScriptedLLM")


class ScriptedLLM(crewai.BaseLLM):
    """An offline model that gets the same prompts as a real one.

    `outputs` is as for `rehearse`: a mapping from a task (its position, its name or the `Task`) to its answer or turns.
    It may also be a list with one entry for each task, or a function of the task and the messages of its first prompt.
    Other tasks get filler. `model` is only a name, by which prices are looked up.

    >>> crew.agents[0].llm = crewviz.ScriptedLLM({"edit": "Tides turn twice a day."})
    >>> crew.kickoff({"topic": "tides"}).raw
    'Tides turn twice a day.'
    """

    _outputs: Any = PrivateAttr()
    _output_tokens: int = PrivateAttr()
    _function_calling: bool = PrivateAttr()
    _context_window: int = PrivateAttr()
    _script: Script = PrivateAttr()

    def __init__(
        self,
        outputs: Mapping[Any, Any] | Sequence[Any] | Callable[[Any, list[dict[str, Any]]], Any] | None = None,
        *,
        output_tokens: int = 500,
        model: str = "scripted",
        function_calling: bool = True,
        context_window: int = 128_000,
    ) -> None:
        check_size(output_tokens, "output_tokens")
        if isinstance(outputs, list | tuple):
            outputs = dict(enumerate(outputs))
        if not (outputs is None or isinstance(outputs, Mapping) or callable(outputs)):
            raise InputError(
                f"outputs is of type {type(outputs).__name__}. Give a dict such as {{'research': 'An answer.'}}, "
                "a list with one answer for each task, or a function of the task and the messages."
            )
        super().__init__(model=model)
        self._outputs = outputs or {}
        self._output_tokens = output_tokens
        self._function_calling = function_calling
        self._context_window = context_window
        self._script = Script(self._turns_for)

    def _turns_for(self, request: Request) -> tuple[Sequence[Turn], int]:
        """Return the scripted turns for a request's task, which may be none, and the size of its filler."""
        task = request.from_task
        if callable(self._outputs):
            scripted = self._outputs(task, [{"role": m["role"], "content": m["content"]} for m in request.messages])
        else:
            names = (position_in_crew(task), task_name(task))
            given = self._outputs.items()
            scripted = next((answer for key, answer in given if key is task or key in names), None)
            # kickoff_for_each runs copies of the tasks.
            if scripted is None:
                scripted = next((answer for key, answer in given if getattr(key, "key", None) == task.key), None)
        if scripted is None:
            return (), self._output_tokens
        turns = as_turns(scripted, task_name(task))
        check_fit(turns, task)
        return turns, self._output_tokens

    def call(self, *args: Any, **kwargs: Any) -> Any:
        return self._script.reply(Request.of_call(self, *args, **kwargs))

    async def acall(self, *args: Any, **kwargs: Any) -> Any:
        return self._script.reply(Request.of_call(self, *args, **kwargs))

    def supports_function_calling(self) -> bool:
        return self._function_calling

    def get_context_window_size(self) -> int:
        return self._context_window

    def get_input_tokens_count(self, messages: Any, *args: Any, **kwargs: Any) -> int:
        return rough_token_count(messages)
