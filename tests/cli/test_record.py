"""`crewviz record`, as a real process round a real app."""

import json
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import crewai
import pytest

import crewviz
from crewviz.cli.recorder.receiver import Receiver
from crewviz.cli.recorder.saving import RunFileWriter
from crewviz.engine.capture.listening import listening
from tests.support.building import chain
from tests.support.wire import Refusal, prompt_of

RECORD = (sys.executable, "-m", "crewviz", "record")
CREWS = """
import os, sys
from crewai import Agent, Crew, LLM, Task


def task(description, **options):
    llm = LLM(model="openai/gpt-4o-mini", base_url=os.environ["WIRE"], api_key="test-key", max_retries=0)
    agent = Agent(role="Keeper", goal="Keep bees", backstory="Patient", llm=llm, max_retry_limit=0)
    return Task(description=description, expected_output="A list", agent=agent, **options)


def kick_off(name, *tasks):
    tasks = list(tasks or [task(name)])
    return Crew(name=name, agents=[each.agent for each in tasks], tasks=tasks).kickoff()

"""


@pytest.fixture
def start(tmp_path, wire, interruptible, request):
    """Starts `crewviz record` on some Python code, in a process group of its own."""
    started = []

    def start(code, *arguments, record=RECORD, **variables):
        (tmp_path / "app.py").write_text(code)
        given = {**os.environ, "WIRE": wire.url, "PYTHONPATH": str(request.config.rootpath), **variables}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            [*record, "--", sys.executable, "app.py", *arguments],
            cwd=tmp_path,
            env={name: value for name, value in given.items() if value is not None},
            text=True,
            start_new_session=True,
            **pipes,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()


def finish(process, typed=""):
    output, errors = process.communicate(typed, timeout=300)
    return process.returncode, output, errors


def runs_in(folder):
    return [crewviz.load_run(file) for file in sorted((folder / "runs").iterdir())]


def sent(requests):
    return sorted(json.dumps(request["messages"], sort_keys=True) for request in requests)


def recorded(runs):
    return sent({"messages": call.messages} for run in runs for call in run.calls)


def test_the_app_keeps_its_arguments_streams_environment_and_sitecustomize(start, tmp_path, request):
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "sitecustomize.py").write_text("MARK = 'theirs'")
    code = """import json, os, sys, sitecustomize
print(json.dumps([sys.argv[1:], input(), sitecustomize.MARK, sys.path, dict(os.environ), "crewviz" in sys.modules]))
print("a remark", file=sys.stderr)
sys.exit(7)"""
    variables = {"PYTHONPATH": f"{tmp_path / 'own'}:{request.config.rootpath}", "CREWAI_DISABLE_VERSION_CHECK": None}
    plain, wrapped = (
        finish(start(code, "-o", "--", "a b", record=record, **variables), "typed\n") for record in (["env"], RECORD)
    )
    expected, seen = json.loads(plain[1]), json.loads(wrapped[1])
    startup, _, seen[4]["PYTHONPATH"] = seen[4]["PYTHONPATH"].partition(":")
    assert seen == expected and not Path(startup).exists()
    assert wrapped[0] == 7
    assert wrapped[2].startswith("a remark\ncrewviz: no kickoff was recorded") and "PYTHONPATH" in wrapped[2]


def test_each_outermost_kickoff_of_any_thread_or_process_gets_a_new_file(start, tmp_path, wire):
    code = """
import multiprocessing, subprocess, threading

def run(worker):
    worker.start()
    worker.join()

if sys.argv[1:]:
    kick_off("child")
else:
    os.chdir("/")
    run(multiprocessing.get_context("fork").Process(target=kick_off, args=["forked"]))
    kick_off("outer", task("outer", callback=lambda output: kick_off("inner")), task("then"))
    run(threading.Thread(target=kick_off, args=["thread"]))
    subprocess.run([sys.executable, __file__, "child"], check=True)
"""
    (tmp_path / "runs").mkdir()
    earlier = tmp_path / "runs" / "0.json"
    shutil.copy(Path(crewviz.__file__).parent / "course" / "recorded_run.json", earlier)
    status, _, errors = finish(start(CREWS + code))
    assert status == 0 and errors.endswith("crewviz: saved 4 runs in runs. To look: crewviz lab runs\n"), errors
    runs = runs_in(tmp_path)[1:]
    assert [(run.graph.name, run.status, len(run.calls)) for run in runs] == [
        ("forked", "completed", 1),
        ("outer", "completed", 3),
        ("thread", "completed", 1),
        ("child", "completed", 1),
    ]
    assert recorded(runs) == sent(wire.requests)


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGKILL), (os.kill, signal.SIGTERM)])
def test_a_kill_loses_only_the_call_in_flight(start, tmp_path, wire, send, number):
    in_flight, over = threading.Event(), threading.Event()

    def hold_the_second(request):
        if len(wire.requests) == 2:
            in_flight.set()
            over.wait(300)
        return "Forty hives."

    wire.answer = hold_the_second
    process = start(CREWS + "kick_off('hive', task('count'), task('sell'))")
    assert in_flight.wait(300)
    (so_far,) = (crewviz.load_run(file) for file in (tmp_path / "runs").glob("*.json"))
    assert (so_far.status, so_far.tasks[0].output) == ("running", "Forty hives.")
    send(process.pid, number)
    assert finish(process)[0] == -number
    over.set()
    (run,) = runs_in(tmp_path)
    assert (run.status, [task.status for task in run.tasks]) == ("interrupted", ["completed", "failed"])
    assert run.calls[0].usage.input_tokens == wire.usages[0]["prompt_tokens"]


def test_calls_outside_a_kickoff_are_saved_and_the_file_never_holds_a_key(start, tmp_path, wire):
    code = """
import openai, pathlib
def peek(output):
    os.environ["LATE_TOKEN"] = "f3a9c1d27b8e4f60a5d2"
    [file] = sorted(pathlib.Path("runs").iterdir())[-1:]
    print(oct(file.stat().st_mode), "C0FFEE".lower() in file.read_text(), "count" in file.read_text())
client = openai.OpenAI(base_url=os.environ["WIRE"], api_key="test-key")
client.chat.completions.create(model="gpt-4o-mini", messages=[{"role": "user", "content": "Outline it"}])
task("alone").agent.llm.call("Classify it")
task("alone").agent.kickoff("Greet")
kick_off("hive", task("count /now?api_key=c0ffee1234abcd5678", callback=peek))
"""
    _, output, errors = finish(start(CREWS + code))
    assert "0o100600 False True" in output and "saved 4 runs" in errors
    assert [len(run.calls) for run in runs_in(tmp_path)] == [1] * len(wire.requests)


def test_the_file_of_a_recorder_that_was_killed_opens(wire, tmp_path):
    logs = []
    with listening(logs.append, lambda log: None):
        chain(3, wire.llm()).kickoff()
    growing = RunFileWriter(file := tmp_path / "run.json")
    for event in logs[0].events[:-1]:
        growing.append([event])
    journal = file.read_bytes()
    growing.finish()
    whole = crewviz.load_run(file)
    file.write_bytes(journal + b'[["Half a li')
    assert (crewviz.load_run(file).status, crewviz.load_run(file).calls) == ("running", whole.calls)
    file.write_bytes(journal + b'[[], {"os.system": {}}]\n')
    with pytest.raises(crewviz.RunFileError, match=r"is damaged: line \d+"):
        crewviz.load_run(file)


def test_a_signal_reaches_the_app_once_whether_sent_to_the_command_or_its_group(start):
    code = """import signal
awaited = {signal.SIGINT, signal.SIGUSR1, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
print("ready", flush=True)
while (number := signal.sigwait(awaited)) != signal.SIGTERM:
    print(number.name, flush=True)"""
    process = start(code)
    assert process.stdout.readline() == "ready\n"
    for send, number in [(os.killpg, signal.SIGINT), (os.kill, signal.SIGUSR1), (os.kill, signal.SIGINT)]:
        send(process.pid, number)
        assert process.stdout.readline() == f"{number.name}\n"
    process.terminate()
    assert finish(process)[:2] == (0, "")


def test_a_reply_that_comes_after_the_kickoff_failed_joins_its_run(start, tmp_path, wire):
    both_sent, has_failed = threading.Barrier(2), threading.Event()

    def answer(request):
        both_sent.wait(300)
        if "doomed" in prompt_of(request):
            raise Refusal(401)
        has_failed.wait(300)
        return "Late, and paid for."

    wire.answer = answer
    code = """
import threading
late = threading.Event()
try:
    slow = task("slow", async_execution=True, callback=lambda output: late.set())
    kick_off("hive", task("doomed", async_execution=True), slow, task("last"))
except Exception:
    print("has failed", flush=True)
    late.wait(300)
"""
    process = start(CREWS + code)
    assert "has failed\n" in iter(process.stdout.readline, "")
    has_failed.set()
    finish(process)
    (run,) = runs_in(tmp_path)
    assert run.status == "failed" and run.tasks[1].calls[0].output_tokens > 0
    assert recorded([run]) == sent(wire.requests)


def test_the_app_goes_on_when_runs_cannot_be_saved(start):
    status, output, errors = finish(start(CREWS + "os.rmdir('runs'); print(kick_off('hive').raw)"))
    assert (status, output) == (0, "An answer.\n")
    assert errors.count("could not be saved") == 1 and "saved only 0 of 1 run" in errors


def test_the_app_goes_on_when_the_command_is_killed(start, tmp_path):
    code = """
import signal, time
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.kill(os.getppid(), signal.SIGKILL)
while os.path.exists(os.environ["PYTHONPATH"].partition(":")[0]):
    time.sleep(0.05)
print(kick_off("hive").raw)
"""
    _, output, errors = finish(start(CREWS + code))
    assert output == "An answer.\n" and errors.count("goes on unrecorded") == 1


def test_nothing_is_unpickled_without_the_token(tmp_path):
    class Trespasser:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    with Receiver(tmp_path) as receiver, socket.create_connection(receiver.server_address) as stranger:
        stranger.sendall(bytes(len(receiver.token)) + pickle.dumps(Trespasser()))
        receiver.handle_request()
        assert stranger.recv(1) == b""
    assert list(tmp_path.iterdir()) == []


def test_a_refused_crewai_runs_unrecorded_and_no_bytecode_is_written(start, tmp_path):
    real = Path(crewai.__file__)
    (tmp_path / "crewai").mkdir()
    (tmp_path / "crewai/__init__.py").write_text(f"""__path__ = [{str(real.parent)!r}]
{real.read_text("utf-8")}
__version__ = "0.1.0"
import sys
sys.dont_write_bytecode, sys.pycache_prefix = False, {str(tmp_path / "bytecode")!r}""")
    (tmp_path / "helper.py").touch()
    code = "import crewai, helper; print('ran')"
    status, output, errors = finish(start(code))
    assert (status, output) == (0, "ran\n")
    assert "runs unrecorded" in errors.splitlines()[0] and "0.1.0" in errors.splitlines()[0]
    written = {file.name.partition(".")[0] for file in (tmp_path / "bytecode").rglob("*.pyc")}
    assert "helper" in written and not written & {"sender", "compat"}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "give the command that starts your app"),
        (["--"], 2, "give the command that starts your app"),
        (["-o", "taken", "--", "true"], 2, "It is a file"),
        (["--", "python main.py"], 127, "cannot run 'python main.py'"),
        (["--", "./taken"], 126, "Permission denied"),
    ],
)
def test_a_mistake_names_its_remedy(tmp_path, arguments, status, message):
    (tmp_path / "taken").touch()
    done = subprocess.run([*RECORD, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == status and message in done.stderr


def test_a_tools_fingerprint_and_a_hooks_inputs_are_saved_for_a_replay(start, tmp_path):
    app = """
from crewai.tools import tool

@tool("weigh")
def weigh(hive: str) -> str:
    "Weigh a hive."
    return "40 kg"

job = task("Weigh {hive}", tools=[weigh])
Crew(agents=[job.agent], tasks=[job], before_kickoff_callbacks=[lambda inputs: {"hive": "number 7"}]).kickoff({})
"""
    status, _, errors = finish(start(CREWS + app))
    assert status == 0 and "could not be saved" not in errors
    [real] = map(crewviz.load_run, (tmp_path / "runs").glob("*.json"))
    (tmp_path / "app.py").write_text((CREWS + app).replace("40 kg", "4 kg").replace('os.environ["WIRE"]', "None"))
    comparison = crewviz.compare(real, crewviz.rehearse(tmp_path / "app.py", outputs=real))
    assert comparison.prompt_diff(0) == "" and [each.change for each in comparison.tools_changed] == ["changed"]
