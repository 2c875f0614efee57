"""`crewviz site` on a teacher's own notebooks."""

import base64
import gzip
import json
import re
import signal
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.parse import unquote

import nbformat
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell as code
from nbformat.v4 import new_markdown_cell as prose

from crewviz.cli import main


def write(name, *cells, **metadata):
    Path(name).parent.mkdir(exist_ok=True)
    nbformat.write(nbformat.v4.new_notebook(cells=list(cells), metadata=metadata), name)


def read(name):
    return BeautifulSoup(Path("site", name).read_text(), "html.parser")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_folder_of_notebooks_becomes_linked_pages(capsys):
    stale = nbformat.v4.new_output("stream", text="stale output")
    write(
        "class/1 tides.ipynb",
        prose("# 1. Tides & \\<moons>\n\nIt costs $5 or $10, and grows as $n^2$.<script>alert(1)</script><div>"),
        prose("[next](2%20%23why.ipynb#End) [lost](gone.ipynb) [key](.env) [out](../diary.txt) ![chart](chart.svg)"),
        prose("> **Note:** is this a question?\n\n> **How high?**\n\nThink first."),
        code("print(open('height.txt').read(), '<b>')", outputs=[stale]),
        prose("## Predict\n\nAnd tomorrow?\n\n## See\n\nHigher."),
        code("1 / 0", metadata={"tags": ["raises-exception"]}),
        code("import ipywidgets\nipywidgets.IntSlider()"),
        code("'only in Jupyter'", metadata={"tags": ["remove-cell"]}),
        prose("Count the moons.", metadata={"tags": ["hint"]}),
        kernelspec={"name": "on-another-machine", "display_name": "Theirs", "language": "python"},
    )
    write("class/2 #why.ipynb", prose("## End"))
    for name, text in {
        "height.txt": "4 metres",
        "chart.svg": "<svg/>",
        ".env": "private",
        "../diary.txt": "private",
    }.items():
        Path("class", name).write_text(text)
    assert main(["site", "class", "--title", "Sea <school>"]) == 0

    front, page = read("index.html"), read("1 tides.html")
    assert front.h1.text == "Sea <school>"
    assert [link["href"] for link in front.select(".lessons a")] == ["1%20tides.html", "2%20%23why.html"]
    assert (page.h1.text, page.select_one(".eyebrow").text) == ("Tides & <moons>", "Lesson 1")
    assert "$5 or $10" in page.text and page.math.msup and not page.select("main script")
    assert page.find("a", string="next")["href"] == "2%20%23why.html#End" and read("2 #why.html").find(id="End")
    assert Path("site", page.find("img", alt="chart")["src"]).read_text() == "<svg/>"
    assert (
        "1 tides.ipynb refers to what is not in the site: gone.ipynb, .env and ../diary.txt." in capsys.readouterr().err
    )

    first, second = (fold.text for fold in page.select(".reveal"))
    assert "4 metres <b>" in first and "Think first." not in first and "And tomorrow?" in first
    assert "Higher." in second and "And tomorrow?" not in second
    assert "ZeroDivisionError" in page.select_one(".output-error").text
    assert "needs Python" in page.select_one(".needs-python").text
    assert "Count the moons." in page.select_one("details.hint:not([open])").text
    everything = b"".join(
        path.read_bytes() for path in Path("site").rglob("*") if path.suffix != ".js" and path.is_file()
    )
    assert not [text for text in (b"private", b"stale output") if text in everything]
    download = Path("site", unquote(page.select_one("[download]")["href"]))
    assert "only in Jupyter" in download.read_text() and "only in Jupyter" not in page.text


def exercise(source, *choices, **more):
    return code(source, metadata={"crewviz": {"choices": list(choices), **more}})


def outcomes():
    """Each combination's key, with the text that it puts in each part of the page."""
    found = {}
    for file in Path("site/crewviz-files/choices").rglob("*.js"):
        slots = json.loads(gzip.decompress(base64.b64decode(re.search(r'packed", "(.*)"', file.read_text())[1])))
        found[file.stem] = {name: BeautifulSoup(html, "html.parser").text.strip() for name, html in slots.items()}
    return found


def test_a_teachers_choices_are_each_run_from_the_same_start():
    ticks = {"label": "Pack <b>", "line": "bag.items += [...]", "tick": ["'map'", "'rope'"]}
    versions = {"label": "How far", "replace": "miles = 0", "versions": ["miles = 2\nmiles *= 3", "miles = mils"]}
    write(
        "a.ipynb",
        code("class Bag: pass\nbag = Bag()\nbag.items = ['hat']"),
        exercise("if True:\n    miles = 0", ticks, versions, picture="print(miles, 'miles')"),
        code("print('Packed', *bag.items)", metadata={"tags": ["check"]}),
        code("print('Afterwards', *bag.items)"),
    )
    assert main(["site", "a.ipynb"]) == 0
    page, shown = read("a.html"), outcomes()
    assert len(shown) == 12 and page.legend.text == "Pack <b>" and "Afterwards hat" in page.text.splitlines()
    assert [shown[f"{bits}-1"]["verdict"] for bits in range(4)] == [
        f"Packed hat{items}" for items in ("", " map", " rope", " map rope")
    ]
    assert shown["2-1"]["picture"] == "6 miles" and "bag.items += ['rope']" in shown["2-1"]["code"]
    assert shown["1-2"]["verdict"].startswith("NameError") and "Packed" not in shown["1-2"]["verdict"]

    with zipfile.ZipFile(Path("site", read("index.html").select_one(".steps a")["href"])) as wheel:
        names = {name.partition("dist-info/")[2] or name for name in wheel.namelist()}
    needed = {"METADATA", "RECORD", "entry_points.txt", "crewviz/notebooks/00_tour.ipynb", "crewviz/frontend/site.css"}
    assert needed <= names and not [name for name in names if name.endswith(".pyc")]


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        ([], "`crewviz.choices`: List should have at least 1 item"),
        ([{"label": "A", "version": ["b"]}], "`crewviz.choices.0.version`: Extra inputs"),
        ([{"label": "A"}], "either `versions` or `tick`"),
        ([{"label": "A", "tick": ["b"]}], "a `line` that has `[...]`"),
        ([{"label": "A", "tick": ["b"], "line": "[...]", "ticked": ["c"]}], "must be in its `tick`"),
        ([{"label": "A", "versions": ["b"], "replace": "close"}], "is there 0 times"),
        ([{"label": "A", "versions": ["b"], "replace": text} for text in ("open(", "('ran")], "overlaps"),
        ([{"label": "A", "tick": list("abcdefghi"), "line": "[...]"}], "512 combinations"),
    ],
)
def test_a_fault_in_the_choices_is_explained_before_anything_runs(choices, expected, capsys):
    write("a.ipynb", exercise("open('ran', 'w')", *choices))
    assert main(["site", "a.ipynb"]) == 2
    assert expected in capsys.readouterr().err and not Path("ran").exists()


def test_a_failing_cell_is_named_and_the_last_site_stays(capsys):
    write("a.ipynb", prose("# First"))
    assert main(["site", "a.ipynb"]) == 0
    write("a.ipynb", prose("# Second"), code("print(crwe)"))
    assert main(["site", "a.ipynb"]) == 2
    error = capsys.readouterr().err
    assert "In a.ipynb, the cell that starts `print(crwe)` raised NameError" in error and "Traceback" not in error
    assert read("a.html").h1.text == "First"
    write("a.ipynb", prose("# Third"))
    assert main(["site", "a.ipynb"]) == 0
    assert read("a.html").h1.text == "Third"


def test_ctrl_c_stops_it_without_a_traceback():
    write("a.ipynb", code("import os, signal, time\nos.kill(os.getppid(), signal.SIGINT)\ntime.sleep(60)"))
    done = subprocess.run(
        [sys.executable, "-m", "crewviz", "site", "a.ipynb"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert done.returncode == 130 and done.stderr.endswith("crewviz: interrupted\n"), done.stderr
    assert "Traceback" not in done.stderr and not Path("site").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["b.ipynb"], "There is no notebook b.ipynb"),
        (["mine/index.html"], "is not a notebook"),
        (["list.ipynb"], "is not a notebook"),
        (["mine"], "no notebook in the folder"),
        (["r.ipynb"], "only Python"),
        (["index.ipynb"], "and the front page would both become index.html"),
        (["a.ipynb", "more/A.ipynb"], "would both become A.html"),
        (["a.ipynb", "-o", "a.ipynb"], "is a file"),
        (["a.ipynb", "-o", "mine"], "which it did not write"),
    ],
)
def test_a_mistake_is_explained_before_anything_runs(arguments, expected, capsys):
    for name in ("a.ipynb", "more/A.ipynb", "index.ipynb"):
        write(name, code("open('ran', 'w')"))
    write("r.ipynb", kernelspec={"name": "ir", "display_name": "R", "language": "R"})
    Path("list.ipynb").write_text("[]")
    Path("mine").mkdir()
    Path("mine/index.html").write_text("My home page")
    assert main(["site", *arguments]) == 2
    assert expected in capsys.readouterr().err
    assert Path("mine/index.html").read_text() == "My home page"
    assert not Path("site").exists() and not Path("ran").exists()
