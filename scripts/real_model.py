"""Records a small crew against a real model on loopback, and holds our token counts against the server's.

python scripts/real_model.py [--transformers PROGRAM] [--save PATH]
"""

import argparse
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

import crewviz

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
START_UP_SECONDS = 180


@contextmanager
def serving(program: str) -> Iterator[str]:
    """Serve the model on loopback with `transformers serve`, and yield its base URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = subprocess.Popen([program, "serve", MODEL, "--host", "127.0.0.1", "--port", str(port), "--device", "cpu"])
    try:
        deadline = time.monotonic() + START_UP_SECONDS
        while not is_open(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise SystemExit("transformers serve did not start. Its own output is above.")
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.terminate()
        server.wait()


def is_open(port: int) -> bool:
    """Return whether a server is listening on this loopback port."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def rock_pool_crew(base_url: str):
    """Build a three-task crew whose agents use the model at `base_url`."""
    from crewai import LLM, Agent, Crew, Task

    llm = LLM(model=MODEL, provider="openai", base_url=base_url, api_key="unused", max_tokens=90, temperature=0)
    naturalist = Agent(role="Naturalist", goal="Give true facts", backstory="You study the seashore.", llm=llm)
    writer = Agent(role="Writer", goal="Write for children", backstory="You write museum signs.", llm=llm)
    steps = [
        ("facts", naturalist, "Describe three animals that live in {place}.", "Three sentences"),
        ("pick", naturalist, "Say which of these animals is the easiest to spot, and why.", "Two sentences"),
        ("sign", writer, "Write a short sign that invites children to look for that animal.", "A short sign"),
    ]
    tasks = [Task(name=name, agent=who, description=text, expected_output=form) for name, who, text, form in steps]
    return Crew(name="Rock pool sign", agents=[naturalist, writer], tasks=tasks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transformers", default="transformers", help="the transformers program to serve with")
    parser.add_argument("--save", help="where to save the run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as storage, serving(options.transformers) as base_url:
        os.environ.update(
            CREWAI_DISABLE_TELEMETRY="true",
            CREWAI_TRACING_ENABLED="false",
            CREWAI_DISABLE_VERSION_CHECK="true",
            CREWAI_STORAGE_DIR=storage,
        )
        crew, inputs = rock_pool_crew(base_url), {"place": "rock pools"}
        run = crewviz.record(crew, inputs)
        replay = crewviz.rehearse(crew, inputs, outputs=run)

    print(f"{'task':8}{'counted':>9}{'reported':>10}  rehearsal sends the same prompt")
    for real, rehearsed in zip(run.tasks, replay.tasks, strict=True):
        call = real.first_prompt
        same = call.messages == rehearsed.first_prompt.messages
        print(f"{real.name:8}{call.input_tokens:9}{call.usage.input_tokens:10}  {same}")
    if options.save:
        run.save(options.save)


if __name__ == "__main__":
    main()
