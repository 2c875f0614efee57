"""Runs crews under the real Phoenix and MLflow, and saves what each exports, beside crewviz's recording of the run.

python -m scripts.trace_fixtures [--phoenix VENV] [--mlflow VENV] [--only phoenix|mlflow]

Each platform is installed in .tools/ unless its environment is given. Every server is on loopback.
"""

import argparse
import gzip
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import tests.conftest  # noqa: F401 (switches CrewAI's own traffic off before it is imported)

# isort: split
import crewviz
from crewviz.analysis.tokens import count_tokens
from tests.importing import scenarios, tracers
from tests.support.wire import Wire, prompt_of

ROOT = Path(__file__).resolve().parents[1]
DATA, GUIDE = ROOT / "tests/importing/data", ROOT / "docs/guides/open-your-phoenix-traces.md"
OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "OTEL_SDK_DISABLED": "false",
}
PHOENIX = ("arize-phoenix", "opentelemetry-sdk<1.46")  # Phoenix 20 does not start with a later SDK.
PHOENIX_EXPORTS = """
import json
from phoenix.client import Client

frame = Client().spans.get_spans_dataframe(project_name="survey")
frame.to_json("dataframe.json")
frame.to_csv("dataframe.csv")
frame.to_parquet("dataframe.parquet")
with open("spans.json", "w") as file:
    json.dump(Client().spans.get_spans(project_identifier="survey"), file)
"""


class CountingWire(Wire):
    """A loopback model whose usage follows the size of each request, as a real one's does."""

    def log(self, request):
        super().log(request)
        sent = count_tokens(prompt_of(request) + json.dumps(request.get("tools", "")))
        answered = count_tokens(str(self.answer(request)))
        return {"prompt_tokens": sent, "completion_tokens": answered, "total_tokens": sent + answered}


def install(name: str, *packages: str) -> Path:
    """Make an environment in .tools/ with these packages, and return its folder."""
    folder, uv = ROOT / ".tools" / name, os.environ.get("UV", "uv")
    subprocess.run([uv, "venv", "--quiet", "--allow-existing", "--python", sys.executable, folder], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", folder, *packages], check=True)
    return folder


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(is_ready: Callable[[], object], what: str) -> None:
    for _ in range(240):
        with suppress(OSError):
            if is_ready():
                return
        time.sleep(0.5)
    raise SystemExit(f"Gave up waiting for {what}.")


def fetch(url: str) -> bytes:
    with urllib.request.urlopen(url) as reply:
        return reply.read()


def export_from_phoenix(venv: Path, scratch: Path) -> None:
    """Trace two crews into a Phoenix server, and export them in each of its forms."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    port, folder, wire = free_port(), DATA / "phoenix", CountingWire()
    url = f"http://127.0.0.1:{port}"
    settings = {"HOST": "127.0.0.1", "PORT": port, "GRPC_PORT": free_port(), "WORKING_DIR": scratch}
    env = os.environ | OFFLINE | {f"PHOENIX_{name}": str(value) for name, value in settings.items()}
    folder.mkdir(parents=True, exist_ok=True)
    with subprocess.Popen([venv / "bin/phoenix", "serve"], env=env) as server:
        try:
            wait_until(lambda: fetch(f"{url}/healthz"), "Phoenix to start")
            with tracers.openinference(OTLPSpanExporter(f"{url}/v1/traces"), project="survey"):
                crewviz.record(*scenarios.survey(wire)).save(folder / "recording.json")
            with tracers.openinference(OTLPSpanExporter(f"{url}/v1/traces"), project="support-desk"):
                crew, tickets = scenarios.support_desk(wire)
                for ticket in tickets:
                    crew.copy().kickoff(ticket)
            stored = f"{url}/v1/projects/support-desk/spans?limit=1000"
            wait_until(lambda: len(json.loads(fetch(stored))["data"]) == 9 * len(tickets), "Phoenix to store the spans")
            (folder / "otlpv1.json").write_bytes(fetch(f"{url}/v1/projects/survey/spans/otlpv1"))
            [in_the_guide] = re.findall(r"^~~~python\n(.*?)^~~~", GUIDE.read_text("utf-8"), re.S | re.M)
            for code, where in ((PHOENIX_EXPORTS, folder), (in_the_guide, GUIDE.parent)):
                client_env = env | {"PHOENIX_COLLECTOR_ENDPOINT": url}
                subprocess.run([venv / "bin/python", "-c", code], cwd=where, env=client_env, check=True)
        finally:
            server.terminate()
            wire.close()


def export_from_mlflow(venv: Path, scratch: Path) -> None:
    """Run crews under MLflow's autologging, in its own environment, and export them with its command."""
    env = os.environ | OFFLINE | {"MLFLOW_TRACKING_URI": f"sqlite:///{scratch}/mlflow.db", "PYTHONPATH": str(ROOT)}
    code = "from scripts.trace_fixtures import run_under_mlflow; run_under_mlflow()"
    (DATA / "mlflow").mkdir(parents=True, exist_ok=True)
    subprocess.run([venv / "bin/python", "-c", code], cwd=scratch, env=env, check=True)
    command = [venv / "bin/mlflow", "traces", "get", "--trace-id", (scratch / "survey.id").read_text()]
    save_packed("survey.json", subprocess.check_output(command, cwd=scratch, env=env))


def run_under_mlflow() -> None:
    """Record a crew and a Flow while MLflow traces them. This runs in MLflow's environment."""
    import mlflow

    os.environ["OTEL_SDK_DISABLED"] = "false"
    mlflow.crewai.autolog()
    mlflow.openai.autolog()
    for name in ("survey", "flow"):
        wire = Wire()
        crewviz.record(*getattr(scenarios, name)(wire)).save(DATA / f"mlflow/{name}-recording.json")
        wire.close()
        mlflow.flush_trace_async_logging()
        Path(f"{name}.id").write_text(mlflow.get_last_active_trace_id())
    save_packed("flow.jsonl", mlflow.get_trace(Path("flow.id").read_text()).to_json().encode())


def save_packed(name: str, export: bytes) -> None:
    """Save an export compressed, since MLflow writes the whole crew into each of its spans."""
    (DATA / f"mlflow/{name}.gz").write_bytes(gzip.compress(export, mtime=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--phoenix", type=Path, metavar="VENV")
    parser.add_argument("--mlflow", type=Path, metavar="VENV")
    parser.add_argument("--only", choices=["phoenix", "mlflow"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only != "mlflow":
            export_from_phoenix(arguments.phoenix or install("phoenix", *PHOENIX), Path(scratch))
        if arguments.only != "phoenix":
            packages = ("mlflow", f"crewai=={version('crewai')}", "pytest", "--editable", str(ROOT))
            export_from_mlflow(arguments.mlflow or install("mlflow", *packages), Path(scratch))


if __name__ == "__main__":
    main()
