"""Finds the crews at a path, and plans how to get the chosen one. Nothing is run here."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Container, Iterator
from pathlib import Path

from crewviz.analysis.wording import did_you_mean, listed
from crewviz.loading.failures import SeveralCrews, syntax_message
from crewviz.loading.find.crew_locations import crew_locations
from crewviz.loading.find.layout import Layout, find_root
from crewviz.loading.find.plan import Definition, Entry, Plan
from crewviz.loading.find.python_file import PythonFile, names_that_kick_off, names_that_reach
from crewviz.loading.find.syntax import KICKOFFS, names_in
from crewviz.loading.find.written_inputs import written_inputs
from crewviz.model.errors import LoadError

_CODE = (".py", ".ipynb")
_YAML = (".yaml", ".yml")
_JSON_CREWS = ("crew.jsonc", "crew.json")
_SKIPPED_FOLDERS = ("node_modules", "site-packages", "__pycache__", "build", "dist", "tests", "test")
_ENTRY_FILES = ("main.py", "__main__.py", "app.py", "run.py")
_ENTRY_FUNCTIONS = ("run", "main", "kickoff")
_MOST_FOLDERS = 5000
_FORMS = (
    "crewviz looks for `Crew(...)` in Python files and notebooks, for crew.jsonc, and for agents.yaml beside tasks.yaml"
)


class Survey:
    """The crews that are defined at one path, found by reading its files without running them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.base = path if path.is_dir() else path.parent
        self._python_files: dict[Path, PythonFile] = {}
        self._unreadable: dict[Path, LoadError] = {}
        self._followed: set[Path] = set()
        self.definitions = self._definitions_in_folder(path) if path.is_dir() else self._definitions_in_file(path)

    def plan(self, name: str | None) -> Plan:
        """Plan how to get the named crew or, with no name, the only crew or that of the program's first kickoff."""
        if not isinstance(name, str | None):
            raise LoadError(f"`name` takes the name of a crew's class, function or variable as text, not {name!r:.80}.")
        if name is not None:
            return self.plan_for(self.choose(name))
        if script := self._sole_script():
            firsts = self._default_candidates()
            plan = self.plan_for(firsts[0]) if len(firsts) == 1 else Plan(find_root(script.file, self.path), None)
            plan.entry, plan.entry_decides = script, True
        else:
            plan = self.plan_for(self.choose(None))
        plan.choices = self.labels()
        return plan

    @property
    def python_files(self) -> list[PythonFile]:
        """The files that have been parsed: the path's own, and those that they import."""
        return list(self._python_files.values())

    def _default_candidates(self) -> list[Definition]:
        """Return the crews that may be opened without being named."""
        return [each for each in self.definitions if not each.reuses_name]

    def choose(self, name: str | None) -> Definition:
        """Return the crew that `name` means, or the only crew. Raise `LoadError` if none or several match."""
        labels = self.labels()
        if not labels:
            raise LoadError(f"No crew was found in {self.path}. {_FORMS}. Pass the folder or file that has one.")
        if name is None and len(firsts := self._default_candidates()) == 1:
            return firsts[0]
        matches = {label: each for label, each in labels.items() if name in (None, label)} or {
            label: each for label, each in labels.items() if name in self._other_names(each)
        }
        if not matches:
            raise LoadError(
                f"{self.path} has no crew named {name!r}. {did_you_mean(name, labels)}Choose from: {listed(labels)}."
            )
        if len(matches) > 1:
            raise SeveralCrews(
                f"{self.path} has {len(matches)} crews: {listed(matches)}. Choose one, as in "
                f"`load_crew(path, name={next(iter(matches))!r})`, or with `--crew NAME` on the command line.",
                tuple(matches),
            )
        return next(iter(matches.values()))

    def _relative(self, file: Path) -> str:
        """Return a file's path relative to the surveyed folder."""
        return Path(os.path.relpath(file, self.base)).as_posix()

    def labels(self) -> dict[str, Definition]:
        """Return each crew by its unique name, which has the file in front where names repeat."""
        uses = Counter(each.name for each in self.definitions)
        return {
            each.name if uses[each.name] == 1 else f"{self._relative(each.file)}:{each.name}": each
            for each in self.definitions
        }

    def _other_names(self, definition: Definition) -> set[str]:
        """Return the other names that choose a crew, such as its file, folder or class."""
        file, location = self._relative(definition.file), definition.location
        names = {definition.name, file, f"{file}:{definition.name}", definition.file.stem, definition.file.parent.name}
        if location is None:
            return names
        if definition.reuses_name:
            return {definition.name, f"{file}:{definition.name}"}
        methods = {location.owner, f"{location.owner}.{location.function}"} if location.owner else set()
        return names | methods | location.constructors

    def _read(self, file: Path) -> PythonFile | None:
        """Parse a file once and return it. If it is broken, remember the error and return None."""
        if file not in self._python_files and file not in self._unreadable:
            try:
                self._python_files[file] = PythonFile.read(file)
            except SyntaxError as error:
                name = self._relative(Path(str(error.filename)))
                place = f"{name}, line {error.lineno}" if ".ipynb, cell " in name else f"{name}:{error.lineno}"
                self._unreadable[file] = LoadError(syntax_message(error, place))
            except LoadError as error:
                self._unreadable[file] = error
        return self._python_files.get(file)

    def _python_definitions(self, files: list[Path]) -> list[Definition]:
        """Return the crews that these Python files and notebooks construct."""
        python_files = list(filter(None, map(self._read, files)))
        on_disk = {str(python_file.file) for python_file in python_files}
        return [
            Definition(location.label, python_file.file, location)
            for python_file, locations in crew_locations(python_files).items()
            for location in locations
            # A file that a notebook wrote in an earlier session is not a second crew.
            if location.filename == str(python_file.file) or location.filename not in on_disk
        ]

    def _definitions_in_folder(self, folder: Path) -> list[Definition]:
        """Return the crews under a folder: those in Python and JSON or, failing that, in YAML alone."""
        files = list(_walk(folder))
        code = [file for file in files if file.suffix in _CODE and not _is_test(file)]
        code = [file for file in code if file.name in _ENTRY_FILES or _mentions(file, rb"[Cc]rew|kickoff")]
        definitions = self._python_definitions(code)
        definitions += [Definition(file.parent.name, file) for file in files if _is_json_crew(file)]
        for file, error in self._unreadable.items():
            # A broken draft beside the crew is no obstacle, but a broken part of the project is.
            part = file.name in ("main.py", "crew.py") or _mentions(file, rb"@CrewBase")
            if part or not definitions:
                raise error
        return definitions or [Definition(_yaml_name(file), file) for file in files if _is_yaml_crew(file)]

    def _definitions_in_file(self, file: Path) -> list[Definition]:
        """Return the crews that a file defines or, failing that, the crews in the files that it imports."""
        suffix = file.suffix.lower()
        if suffix in _YAML:
            return self._definitions_in_yaml(file)
        if file.name == "pyproject.toml" or (suffix in (".json", ".jsonc") and file.parent.name == "agents"):
            return self._definitions_in_folder(file.parent if suffix == ".toml" else file.parent.parent)
        if suffix in (".json", ".jsonc"):
            return [Definition(file.parent.name, file)]
        if suffix not in _CODE:
            raise LoadError(f"{file} is not a kind of file that holds a crew. {_FORMS}.")
        if self._read(file) is None:
            raise self._unreadable[file]
        within_reach = self._python_definitions([file, *self._imported_by(file)])
        found = [each for each in within_reach if each.file == file] or within_reach
        if not found and self._unreadable:
            raise next(iter(self._unreadable.values()))
        return found

    def _definitions_in_yaml(self, file: Path) -> list[Definition]:
        """Return the crew that a YAML file forms with its sibling, or raise `LoadError` if that is missing."""
        tasks = file if file.stem != "agents" else sibling_yaml(file, "tasks")
        if tasks is None or sibling_yaml(file, "agents") is None:
            raise LoadError(f"{file} is half of a crew. Put agents.yaml and tasks.yaml in one folder.")
        return [Definition(_yaml_name(tasks), tasks)]

    def _imported_by(self, file: Path, known: Container[Path] = ()) -> list[Path]:
        """Return the project's files that this one imports, directly or not. Those `known` are not followed."""
        folders = Layout.around(find_root(file, self.path), file).import_folders
        found, seen = [file], {file}
        for importer in found:
            python_file = self._read(importer)
            for level, name in dict.fromkeys(python_file.imports() if python_file else ()):
                for folder in importer.parents[level - 1 : level] if level else folders:
                    stem = folder.joinpath(*name.split("."))
                    candidates = (stem.parent / f"{stem.name}.py", stem / "__init__.py")
                    found += (
                        new := [
                            each for each in candidates if each not in seen and each not in known and each.is_file()
                        ]
                    )
                    seen.update(new)
        return found[1:]

    def _likely_entries(self, files: list[Path], name: str) -> list[Path]:
        """Return those of the files that may start the crew called `name`.

        They are found in one pass, since following each file's imports would take quadratic time.
        """
        for file in files:
            if file not in self._followed:
                self._followed.update([file, *self._imported_by(file, self._followed)])
        starters = names_that_kick_off(self.python_files)
        return [file for file in files if (python_file := self._read(file)) and _may_start(python_file, name, starters)]

    def _files_and_starters(self, file: Path) -> tuple[list[Path], set[str]]:
        """Return the file with all that it imports, and the names in those files that lead to a kickoff."""
        files = [file, *self._imported_by(file)]
        return files, names_that_kick_off(filter(None, map(self._read, files)))

    def _is_script(self, file: Path) -> bool:
        """Return whether running the file visibly leads to a kickoff."""
        python_file = self._read(file)
        files, starters = self._files_and_starters(file)
        own_modules = {part for each in files for part in (each.stem, *each.parent.parts)}
        return python_file is not None and bool(python_file.top_level_names(own_modules) & starters)

    def _sole_script(self) -> Entry | None:
        """Return the one program at this path whose first kickoff says which crew is meant, if there is one."""
        if self.path.is_file():
            return Entry(self.path) if self.path.suffix.lower() in _CODE and self._is_script(self.path) else None
        files = {each.file for each in self.definitions}
        variables = all(each.location and not each.location.function for each in self.definitions)
        if len(files) == 1 and len(self._default_candidates()) > 1 and variables:
            return next((Entry(file) for file in files if self._is_script(file)), None)
        main = self.path / "main.py"
        return Entry(main) if not files and main.is_file() and self._is_script(main) else None

    def plan_for(self, definition: Definition) -> Plan:
        """Plan how to get this crew: find its project's root, its entry point and the inputs written for it."""
        plan = Plan(find_root(definition.file, self.path), definition)
        if definition.location is None:
            return plan
        name = definition.location.owner or definition.location.name
        for file in self._likely_entries(self._possible_entries(definition, plan.root), name):
            python_file = self._read(file)
            files, starters = self._files_and_starters(file)
            if python_file is None or definition.file not in files:
                continue
            plan.written_inputs += written_inputs(python_file, definition.location)
            users = names_that_reach(python_file.spellings(name), filter(None, map(self._read, files)))
            uses = {each.name: names_in(each) for each in python_file.functions}
            usable = [
                each for each in _ENTRY_FUNCTIONS if each in uses and uses[each] & users and uses[each] & starters
            ]
            if (
                plan.entry is None
                and self._is_script(file)
                and not (usable and "argv" in names_in(python_file.trees[0]))
            ):
                plan.entry = Entry(file)
            elif plan.entry is None and usable:
                plan.entry = Entry(file, usable[0])
        if self.path.is_dir():
            plan.notes = [f"A file was passed over. {error}" for error in self._unreadable.values()]
        return plan

    def _possible_entries(self, definition: Definition, root: Path) -> list[Path]:
        """Return the files that could be the crew's entry point, the likeliest first."""
        if definition.file.suffix != ".py":
            return [definition.file]
        folders = [folder for folder in definition.file.parents if folder.is_relative_to(root)]
        mains = [folder / name for name in _ENTRY_FILES for folder in folders]
        if self.path.is_file():
            files = [self.path, *(file for file in mains if file.name == "main.py")]
        else:
            others = [file for file in self._python_files if file.suffix == ".py" and file.is_relative_to(root)]
            files = [*mains, definition.file, *others]
        return [file for file in dict.fromkeys(files) if file.suffix in _CODE and file.is_file()]


def _may_start(python_file: PythonFile, crew_name: str, starters: set[str]) -> bool:
    """Return whether a file may kick off the crew, as a script or by an entry function, or at least uses the crew.

    A file that uses the crew may say what its inputs are.
    """
    in_entries = (uses for name, uses in python_file.bodies if name in _ENTRY_FUNCTIONS)
    is_runnable = not starters.isdisjoint(python_file.top_level_names(own_modules=None).union(*in_entries))
    return is_runnable or bool(python_file.names & (KICKOFFS | python_file.spellings(crew_name)))


def existing_path(path: str | os.PathLike[str]) -> Path:
    """Return the path as an absolute `Path`, or raise `LoadError` if it is no path or does not exist."""
    if not isinstance(path, str | os.PathLike) or not str(path).strip():
        raise LoadError(f"load_crew takes the path of a project folder or a file, not {path!r:.80}.")
    try:
        opened = Path(path).expanduser().resolve()
        if opened.exists():
            return opened
        neighbours = [each.name for each in opened.parent.glob("*")]
    except (OSError, ValueError, RuntimeError) as error:
        raise LoadError(f"{path!r:.200} cannot be opened ({error}). Pass a project folder or a file.") from error
    raise LoadError(f"{opened} does not exist. {did_you_mean(opened.name, neighbours)}Pass a project folder or a file.")


def _walk(top: Path) -> Iterator[Path]:
    """Yield the files under a folder, skipping hidden entries, tests, builds and virtual environments."""
    for count, (folder, subfolders, names) in enumerate(os.walk(top)):
        if count > _MOST_FOLDERS:
            raise LoadError(f"{top} has over {_MOST_FOLDERS} folders. Pass the project's own folder, or a file in it.")
        subfolders[:] = sorted(name for name in subfolders if _is_searched(Path(folder, name)))
        files = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(Path.is_file, files)


def _is_searched(folder: Path) -> bool:
    """Return whether to look for crews in this folder."""
    if folder.name.startswith(".") or folder.name in _SKIPPED_FOLDERS or not os.access(folder, os.X_OK):
        return False
    return not ((folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists())


def _is_test(file: Path) -> bool:
    """Return whether the file is a test. A crew that writes tests is often in `test_crew.py`, and is not one."""
    return bool(re.match(r"test_|conftest\.", file.name)) and not (
        _mentions(file, rb"@CrewBase") and not _mentions(file, rb"pytest|unittest|assert ")
    )


def _mentions(file: Path, pattern: bytes) -> bool:
    """Return whether the file's bytes match the regular expression, or cannot be read."""
    try:
        return re.search(pattern, file.read_bytes().replace(b"\0", b"")) is not None
    except OSError:
        return True  # Reading it in earnest will say what is wrong.


def sibling_yaml(file: Path, stem: str) -> Path | None:
    """Return the YAML file with this stem in the same folder as `file`, if there is one."""
    return next(filter(Path.is_file, (file.with_name(stem + suffix) for suffix in _YAML)), None)


def _is_json_crew(file: Path) -> bool:
    """Return whether the file is a `crew.jsonc`, or a `crew.json` that takes its place beside `agents/`."""
    return file.name == "crew.jsonc" or (
        file.name in _JSON_CREWS and (file.parent / "agents").is_dir() and not file.with_suffix(".jsonc").exists()
    )


def _is_yaml_crew(file: Path) -> bool:
    """Return whether the file is a `tasks.yaml` with an `agents.yaml` beside it."""
    return file == sibling_yaml(file, "tasks") and sibling_yaml(file, "agents") is not None


def _yaml_name(file: Path) -> str:
    """Return the name of a YAML crew, which is that of its folder, or of the folder above `config`."""
    return (file.parent.parent if file.parent.name == "config" else file.parent).name
