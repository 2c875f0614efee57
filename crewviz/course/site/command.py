"""`crewviz site`: writes notebooks as pages that need no Python and no network."""

from __future__ import annotations

import tempfile
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from crewviz.analysis.wording import listing
from crewviz.cli.lessons import prepare_lessons
from crewviz.cli.terminal import ExitCode, printable, progress, say
from crewviz.course.site.files import FRONT_PAGE, check_folder, site_files, write_folder
from crewviz.course.site.lesson import build_lesson
from crewviz.course.site.links import FILES, Links
from crewviz.course.site.markup import pack, packed_script
from crewviz.course.site.notebooks import add_help_cells, notebook_bytes, read_notebook, run_notebook
from crewviz.course.site.wheel import WHEEL, wheel_bytes
from crewviz.model.errors import InputError


def run_command(arguments: Namespace) -> ExitCode:
    """Build the site from the given notebooks, or from a temporary copy of the lessons."""
    # A lesson may write beside itself, and the originals may be read-only.
    with tempfile.TemporaryDirectory(prefix="crewviz-site-", ignore_cleanup_errors=True) as copies:
        _build(prepare_lessons(Path(copies)), arguments)
    return ExitCode.OK


def _build(lessons_folder: Path, arguments: Namespace) -> None:
    """Run the notebooks and write their site.

    Mistakes are found before the slow work, and nothing is written until every notebook has run.
    """
    paths = list({path.resolve(): path for path in _notebooks_in(arguments.notebooks or [lessons_folder])}.values())
    notebooks = [read_notebook(path) for path in paths]
    links = Links(_page_names(paths))
    check_folder(arguments.output, [FRONT_PAGE, *links.pages.values()])
    lessons = []
    for number, (path, notebook) in enumerate(zip(paths, notebooks, strict=True), 1):
        download, content = f"{FILES}/notebooks/{path.stem}.ipynb", notebook_bytes(notebook)
        links.files |= {download: content, f"{download}.js": packed_script(pack(content.decode()))}
        add_help_cells(notebook)
        with progress(f"Running {path.name} ({number} of {len(paths)})", arguments.quiet):
            outcomes = run_notebook(notebook, path)
        lessons.append(build_lesson(notebook, path, links, outcomes))
    links.files[f"{FILES}/{WHEEL}"] = wheel_bytes(lessons_folder)
    write_folder(arguments.output, links.files | dict(site_files(lessons, arguments.title, not arguments.notebooks)))
    for path, targets in links.missing.items():
        say(f"crewviz: {path.name} refers to what is not in the site: {listing(dict.fromkeys(targets))}.")
    print(printable(f"Wrote {len(lessons) + 1} pages. Open {arguments.output / FRONT_PAGE} in a browser."))


def _notebooks_in(given: Sequence[Path]) -> Iterator[Path]:
    """Yield each given file, and the notebooks in each given folder."""
    for path in given:
        if not path.is_dir():
            yield path
        elif found := sorted(path.glob("[!.]*.ipynb")):
            yield from found
        else:
            raise InputError(f"There is no notebook in the folder {path}. Give .ipynb files, or none for the lessons.")


def _page_names(paths: Sequence[Path]) -> dict[Path, str]:
    """Map each notebook's resolved path to its page's file name. Raise `InputError` if two names clash."""
    # Some file systems ignore case.
    owners: dict[str, object] = {FRONT_PAGE: "the front page"}
    for path in paths:
        page = f"{path.stem}.html"
        if (owner := owners.setdefault(page.casefold(), path)) != path:
            raise InputError(f"{path} and {owner} would both become {page}. Rename the notebook.")
    return {path.resolve(): f"{path.stem}.html" for path in paths}
