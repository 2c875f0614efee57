"""Records a crew eight times against a real model on loopback, trials the runs, and reports what came of it.

python scripts/real_model.py PYTHON MODEL_FILE [--save FOLDER] [--threads N]
"""

import argparse
import os
import random
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import crewviz

MODEL = "SmolLM2-1.7B-Instruct"
START_UP_SECONDS = 180
RUNS, WITH_A_LONG_TICKET = 8, 5
BIKES = ("Kestrel", "Dunlin", "Avocet", "Whimbrel")
DEPOTS = ("Lerwick", "Penzance", "Alnwick", "Tenby")
SMALL_PRINT = (
    "> This message and anything attached to it is meant only for the person to whom it is addressed. If it has "
    "reached you by mistake, please tell the sender and delete it. Please think before you print it.\n"
)


@contextmanager
def serving(python: str, model_file: str, threads: int) -> Iterator[str]:
    """Serve the model on loopback with llama.cpp, and yield its base URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {"model": model_file, "host": "127.0.0.1", "port": port, "n_ctx": 4096, "verbose": False}
    settings |= {"n_threads": threads, "n_threads_batch": threads, "interrupt_requests": False, "logits_all": False}
    options = [part for name, value in settings.items() for part in (f"--{name}", str(value))]
    server = subprocess.Popen([python, "-m", "llama_cpp.server", *options], stdout=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + START_UP_SECONDS
        while not is_open(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise SystemExit("The model's server did not start. Its own output is above.")
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.terminate()
        server.wait()


def is_open(port: int) -> bool:
    """Return whether a server is listening on this loopback port."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def bike_shop(base_url: str):
    """Build a crew that writes to a customer from an order and a delivery slot. Its history is beside the point."""
    from crewai import LLM, Agent, Crew, Task

    llm = LLM(model=MODEL, provider="openai", base_url=base_url, api_key="unused", max_tokens=64, temperature=0.7)
    clerk = Agent(role="Clerk", goal="Be brief and exact", backstory="You work in a bicycle shop.", llm=llm)
    steps = [
        ("order", "State the order number and the bicycle in this ticket: {ticket}", "One sentence"),
        ("history", "Tell how the first bicycles were invented, long ago.", "Two sentences"),
        ("slot", "State when and where the delivery is, from this diary entry: {diary}", "One sentence"),
        (
            "message",
            "Write a text to the customer. Give their order number, and the time of delivery.",
            "Two sentences",
        ),
    ]
    tasks = [Task(name=name, agent=clerk, description=text, expected_output=form) for name, text, form in steps]
    tasks[1].context = tasks[2].context = []
    return Crew(name="Bike shop", agents=[clerk], tasks=tasks)


def inputs_of(number: int) -> dict[str, str]:
    """Return one customer's ticket and diary entry. One ticket comes with a long tail of quoted small print."""
    rng = random.Random(number)
    ticket = f"Hello, where is my {rng.choice(BIKES)} bicycle? It is order {rng.randrange(10_000, 99_999)}."
    depot, day, hour = rng.choice(DEPOTS), rng.randrange(11, 29), rng.randrange(10, 17)
    diary = f"Van from {depot}, {day} March, at {hour}:{rng.choice([15, 30, 45])}."
    return {"ticket": ticket + ("\n" + SMALL_PRINT * 18) * (number == WITH_A_LONG_TICKET), "diary": diary}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python that has llama-cpp-python[server]")
    parser.add_argument("model_file", help="as scripts/smollm_gguf.py writes it")
    parser.add_argument("--save", type=Path, help="a folder for runs/ and trial.json, such as crewviz/course/bike_shop")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, serving(options.python, options.model_file, options.threads) as url:
        os.environ.update(
            CREWAI_DISABLE_TELEMETRY="true",
            CREWAI_TRACING_ENABLED="false",
            CREWAI_DISABLE_VERSION_CHECK="true",
            CREWAI_STORAGE_DIR=scratch,
        )
        folder = options.save or Path(scratch)
        (folder / "runs").mkdir(parents=True, exist_ok=True)
        for number in range(RUNS):
            crewviz.record(bike_shop(url), inputs_of(number)).save(folder / "runs" / f"run-{number + 1:02}.json")
        runs = crewviz.load_runs(folder / "runs")
        trial = crewviz.trial(runs, llm=bike_shop(url), max_calls=120)
        trial.save(folder / "trial.json")
        replay = crewviz.rehearse(bike_shop(url), outputs=runs.typical)

    print(runs.outliers(), runs.reuse(), trial, sep="\n\n")
    print(f"\n{'task':8}{'counted':>9}{'reported':>10}  rehearsal sends the same prompt")
    for real, rehearsed in zip(runs.typical.tasks, replay.tasks, strict=True):
        call = real.first_prompt
        same = call.messages == rehearsed.first_prompt.messages
        print(f"{real.name:8}{call.input_tokens:9}{call.usage.input_tokens:10}  {same}")


if __name__ == "__main__":
    main()
