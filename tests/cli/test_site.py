"""`crewviz site` on a teacher's own notebooks."""

import signal
import subprocess
import sys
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
