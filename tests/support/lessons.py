"""A lesson, run untouched in a kernel that stays open for more cells."""

import os
import re
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"

# Every look-up and connection is refused before it is made, and noted.
_OFFLINE = """
import sys as _sys
_refused = []
def _refuse(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        _refused.append(repr(arguments))
        raise OSError("A lesson must stay offline.")
_sys.addaudithook(_refuse)
"""


@contextmanager
def running_lesson(name, folder):
    """The kernel has a newcomer's environment: an empty home folder, no key, and none of CrewAI's switches."""
    home, cwd = folder / "home", folder / "cwd"
    home.mkdir()
    cwd.mkdir()
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("CREW", "XDG_"))}
    environment |= {"HOME": str(home), "IPYTHONDIR": str(folder / "ipython")}
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    client = NotebookClient(notebook, timeout=600, store_widget_state=False, coalesce_streams=True)
    with client.setup_kernel(cwd=cwd, env=environment):
        lesson = Lesson(client, home, cwd)
        lesson.run(_OFFLINE)
        for index, cell in enumerate(lesson.cells):
            if "exercise" in cell.metadata.get("tags", ()):
                check = next(later for later in lesson.cells[index:] if "check" in later.metadata.get("tags", ()))
                lesson.checked_too_soon.append(lesson.run(check.source))
            client.execute_cell(cell, index)
        yield lesson


def text_of(cell):
    return "\n".join(map(_text, cell.outputs))


def _text(output):
    if output.output_type == "error":
        return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(output.traceback))
    return output.get("text") or output.data.get("text/plain", "")


def wrong_answers(*cases):
    """Each case is an edit and words from its verdict. An edit is code to add to the cell, or `(old, new, ...)`."""
    return pytest.mark.parametrize(
        ("edit", "words"), cases, ids=[f"{at}-{case[1][:30]}" for at, case in enumerate(cases)]
    )


class Lesson:
    def __init__(self, client, home, cwd):
        self.client, self.home, self.cwd = client, home, cwd
        self.cells = list(client.nb.cells)
        self.code = [cell for cell in self.cells if cell.cell_type == "code"]
        self.checked_too_soon = []
        """What each check showed before its exercise's cell had run."""

    def run(self, code, may_fail=False):
        """Run one more cell, and return its output as text."""
        cells = self.client.nb.cells
        cells.append(nbformat.v4.new_code_cell(code, metadata={"tags": ["raises-exception"] * may_fail}))
        return text_of(self.client.execute_cell(cells[-1], len(cells) - 1))

    def output(self, snippet):
        """What the one cell that holds `snippet` showed, in the untouched run."""
        [cell] = [cell for cell in self.code if snippet in cell.source]
        return text_of(cell)

    def tagged(self, tag):
        return [cell for cell in self.code if tag in cell.metadata.get("tags", ())]

    def attempt(self, code, number=0):
        """Run `code` after the exercise's own cell, and return the check's verdict."""
        self.run(self.tagged("exercise")[number].source)
        self.run(code)
        return self.check(number)

    def edited(self, edit, number=0):
        source = self.tagged("exercise")[number].source
        if isinstance(edit, str):
            return f"{source}\n{edit}"
        for old, new in zip(edit[::2], edit[1::2], strict=True):
            assert old in source
            source = source.replace(old, new)
        return source

    def verdict_on(self, edit, number=0):
        """Edit the exercise's cell as a learner would, run it, and return all that the check shows."""
        self.run(self.edited(edit, number))
        return self.check(number)

    def assert_explains(self, edit, words, number=0):
        verdict = self.verdict_on(edit, number).removesuffix("\n")
        assert verdict.startswith("Not yet. ") and words in verdict, verdict
        assert len(verdict) < 450 and "Traceback" not in verdict, verdict

    def solve(self, name, number=0):
        solution = self.run(f"course.exercise({name!r}).solution()")
        return self.attempt(solution.partition("```python\n")[2].partition("```")[0], number)

    def check(self, number=0):
        return self.run(self.tagged("check")[number].source)

    def run_again(self, snippet):
        """Run the one cell of the lesson that holds `snippet` again."""
        [cell] = [cell for cell in self.code if snippet in cell.source]
        self.run(cell.source)

    def assert_solved(self, name, number=0):
        """The solution is right, until the exercise's cell is run and fails."""
        assert self.solve(name, number).startswith("Correct")
        for first_line in ("1 / 0\n", ")(\n"):
            self.run(first_line + self.tagged("exercise")[number].source, may_fail=True)
            assert self.check(number).startswith("Not yet. The exercise's cell stopped with an error. It raised")

    def assert_ran_cleanly(self, writes=()):
        outputs = [output for cell in self.code for output in cell.outputs]
        assert [output.text for output in outputs if output.get("name") == "stderr"] == []
        assert "╭" not in str(outputs), "one of CrewAI's panels was printed"
        assert self.run("_refused") == "[]"
        assert [path.name for path in self.cwd.iterdir()] == list(writes)
        # Importing CrewAI at all makes this one file, wherever its storage is.
        assert [path for path in self.home.rglob("*") if path.is_file() and path.name != "secret.key"] == []
        verdicts = [text_of(cell).partition(".")[0] for cell in self.tagged("check")]
        assert set(verdicts) == {"Not tried"}
        assert set(self.checked_too_soon) == {
            "Not tried. The exercise's cell, above, has not run yet. Run it, then run this one again."
        }
