"""`Trail`: where a piece of text went."""

from __future__ import annotations

from crewviz.analysis.trail import Corpus, mentions_of
from crewviz.analysis.wording import counted, quote
from crewviz.model.errors import InputError
from crewviz.model.trace import Trace


class Trail:
    """The places where a text appears in a run, as found by `Run.follow`. Reworded text is not found.

    Attributes:
        told: The positions of the tasks that have the text in a prompt, in order.
        said: The positions of the tasks that have the text in their answer.
        origins: The positions of the tasks that said the text without having been told it.
        mentions: Each place, with its `task`, `call`, `kind`, `source` and `excerpt`.
    """

    def __init__(self, trace: Trace, corpus: Corpus, text: str) -> None:
        if not isinstance(text, str) or not text.strip():
            raise InputError(f'follow needs some words to look for, as in run.follow("4471"); got {text!r:.60}.')
        self._trace = trace
        self.text = text
        self.mentions = tuple(mentions_of(corpus, text))
        told = {each.task for each in self.mentions if each.is_in_a_prompt}
        said = {each.task for each in self.mentions if each.kind == "answer"}
        self.told, self.said, self.origins = (
            tuple(task for task in range(len(trace.tasks)) if task in tasks) for tasks in (told, said, said - told)
        )

    def __repr__(self) -> str:
        told, said = counted(len(self.told), "task"), f"{len(self.said):,}"
        return f"<Trail of {quote(self.text[:30])}: told to {told}, said by {said}>"

    def _repr_html_(self) -> str:
        from crewviz.render.results.findings import trail_html

        return trail_html(self._trace, self.text, self.mentions, self.origins)
