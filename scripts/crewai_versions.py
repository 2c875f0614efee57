"""Run tests in environments of their own: on other versions of CrewAI and Python, and with the providers' clients.

python scripts/crewai_versions.py [--only NAME] [--jobs COUNT] [pytest's options]
python scripts/crewai_versions.py --stress COUNT
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import IO, NamedTuple


class Environment(NamedTuple):
    name: str
    python: str
    requirements: list[str]
    tests: str = "tests/contract"


class Result(NamedTuple):
    passed: bool
    versions: str
    """What the tests ran on, or what could not be installed."""
    output: str = ""


# These packages would downgrade others in uv.lock.
PROVIDERS = Environment("providers", "3.11", ["crewai[anthropic,bedrock,google-genai,litellm]"], "tests/providers")
ENVIRONMENTS = [
    # It takes longest, so it starts first.
    PROVIDERS,
    # CrewAI needed `pkg_resources` at first, without asking for it.
    Environment("0.80", "3.10", ["crewai==0.80.*", "setuptools<80"]),
    Environment("0.130", "3.10", ["crewai==0.130.*"]),
    Environment("0.203", "3.13", ["crewai==0.203.*"]),
    Environment("1.6", "3.10", ["crewai==1.6.*"]),
    Environment("1.12", "3.10", ["crewai==1.12.*"]),
    Environment("1.14", "3.13", ["crewai==1.14.*"]),
    Environment("1.15.3", "3.10", ["crewai[file-processing]==1.15.3"]),
    Environment("tools", "3.13", ["crewai[tools]"]),
    Environment("newest", "3.13", ["crewai"]),
    Environment("bill-1.6", "3.11", [f"{PROVIDERS.requirements[0]}==1.6.1"], "tests/providers/test_bill.py"),
]

ROOT = Path(__file__).resolve().parents[1]
# `uv run` names its own program here.
UV = os.environ.get("UV", "uv")
PRINT_VERSIONS = """
from importlib.metadata import distributions, version
from platform import python_version

tools = "".join(f" with crewai-tools {each.version}" for each in distributions(name="crewai-tools"))
print(f"CrewAI {version('crewai')}{tools}, Python {python_version()}")
"""


def install(environment: Environment, log: IO[str] | None = None) -> Path:
    """Make the environment, or bring it up to what resolves today, and return its Python."""
    folder = ROOT / ".tools" / "versions" / f"{environment.name}-{environment.python}"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        # uv finds or downloads the Python. pyenv's shims answer only for the version that this variable names.
        subprocess.run(
            [UV, "venv", "--quiet", "--clear", "--python", environment.python, folder],
            env={**os.environ, "PYENV_VERSION": environment.python},
            stderr=log,
            check=True,
        )
    # Where Python may not write bytecode itself, each process would take ten seconds to import CrewAI.
    options = ["--quiet", "--upgrade", "--exact", "--compile-bytecode", "--python", str(python)]
    # uv favours what is named first, so no other package's newest release holds CrewAI back.
    packages = [*environment.requirements, "pytest", "--editable", str(ROOT)]
    subprocess.run([UV, "pip", "install", *options, *packages], stderr=log, check=True)
    return python


def run_tests(environment: Environment, pytest_options: list[str], log: IO[str] | None = None) -> Result:
    """Install the environment and run its tests. Their output goes to `log`, or else to the terminal."""
    wanted = f"{' '.join(environment.requirements)} on Python {environment.python}"
    print(f"{environment.name}: installing {wanted}", flush=True)
    try:
        python = install(environment, log)
        versions = subprocess.check_output([python, "-c", PRINT_VERSIONS], stderr=log, text=True).strip()
    except subprocess.CalledProcessError:
        return Result(False, f"could not install {wanted}")
    print(f"{environment.name}: testing {versions}", flush=True)
    # Each version of CrewAI must also be imported inside the sandbox, which a forked worker never does.
    options = ["--quiet", "--disable-warnings", "-rfEs", "--cold-workers", "--every-provider", *pytest_options]
    tests = subprocess.run([python, "-m", "pytest", environment.tests, *options], cwd=ROOT, stdout=log, stderr=log)
    return Result(tests.returncode == 0, versions)


def run_tests_quietly(environment: Environment, pytest_options: list[str]) -> Result:
    """Install the environment and run its tests, keeping their output in the result."""
    with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as log:
        result = run_tests(environment, pytest_options, log)
        log.seek(0)
        return result._replace(output=log.read())


def run_all(environments: list[Environment], pytest_options: list[str], jobs: int) -> dict[str, Result]:
    """Test `jobs` environments at a time, and return each one's result by its name."""
    if min(jobs, len(environments)) <= 1:
        return {each.name: run_tests(each, pytest_options) for each in environments}
    pool = ThreadPoolExecutor(jobs)
    try:
        names = {pool.submit(run_tests_quietly, each, pytest_options): each.name for each in environments}
        for done in as_completed(names):
            print(f"\n{names[done]}: finished\n{done.result().output}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)  # After Ctrl-C, start no more.
    return {name: done.result() for done, name in names.items()}


def newer_than_tested(tested: str) -> str | None:
    """Return the newest CrewAI that the registry lists, if that is not the one that was tested."""
    command = [UV, "pip", "compile", "--quiet", "--no-deps", "--no-header", "--no-annotate", "--refresh", "-"]
    listed = subprocess.run(command, input="crewai", capture_output=True, text=True).stdout.strip().partition("==")[2]
    return listed if listed and not tested.startswith(f"CrewAI {listed},") else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    names = [environment.name for environment in ENVIRONMENTS]
    parser.add_argument("--only", action="append", choices=names, help="run this environment alone; repeat for more")
    jobs = min(os.cpu_count() or 1, 4)
    parser.add_argument("--jobs", type=int, default=jobs, metavar="COUNT", help="test this many environments at a time")
    parser.add_argument("--stress", type=int, metavar="COUNT", help="run this many random crews, and as many changes")
    arguments, pytest_options = parser.parse_known_args()
    if arguments.stress is not None:
        python, count = str(install(PROVIDERS)), arguments.stress
        searches = {"random_crews": count, "random_changes": count, "planted_needs": max(count // 5, 1)}
        commands = [[python, "-m", f"tests.support.{search}", str(each)] for search, each in searches.items()]
        return max(subprocess.run(command, cwd=ROOT).returncode for command in commands)
    chosen = [environment for environment in ENVIRONMENTS if environment.name in (arguments.only or names)]
    results = run_all(chosen, pytest_options, arguments.jobs)
    print()
    for name, result in results.items():
        print(f"{'passed' if result.passed else 'FAILED'}  {name:<9} {result.versions}")
    if "newest" in results and (listed := newer_than_tested(results["newest"].versions)):
        print(f"\nThe registry lists CrewAI {listed}, which could not be installed here and was not tested.")
    return 0 if all(result.passed for result in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
