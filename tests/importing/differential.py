"""Runs a crew once, under a real instrumentor and crewviz's recorder together, and holds the import to the recording.

`make stress` runs it alone, for a long search.
"""

import logging
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import tests.conftest  # noqa: F401 (switches CrewAI's own traffic off before it is imported)

# isort: split
import crewviz
from tests.importing import scenarios, tracers
from tests.importing.comparing import assert_same_run, attributed
from tests.support.wire import Wire


def traced_and_recorded(scenario, tracer, file):
    """Run the scenario, write its spans to the file, and return crewviz's recording of it."""
    wire = Wire()
    try:
        subject, inputs = scenario(wire)
        with tracers.traced(tracer, file):
            return crewviz.record(subject, inputs)
    except crewviz.RunFailed as failure:
        return failure.run
    finally:
        wire.close()


def imported_like_its_recording(scenario, tracer, folder):
    recorded = traced_and_recorded(scenario, tracer, folder / "spans.json")
    runs = crewviz.load_runs(folder / "spans.json")
    assert (len(runs), runs.notes) == (1, ())
    assert_same_run(runs[0], recorded)
    return runs[0], recorded


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    total, differing = int(sys.argv[1]), 0
    for tracer in tracers.ALL:
        imports = []
        for seed in range(total):
            try:
                with tempfile.TemporaryDirectory() as folder:
                    imports.append(imported_like_its_recording(scenarios.seeded(seed), tracer, Path(folder))[0])
            except Exception:
                traceback.print_exc(limit=-1, chain=False)
                print(f"seed {seed} differs under {tracer.__name__}", flush=True)
        differing += total - len(imports)
        least = min(attributed([run]) for run in imports)
        print(
            f"{tracer.__name__}: {len(imports)} of {total} imports have the recording's prompts, edges and usage. "
            f"{attributed(imports):.1%} of their tokens are attributed, and at least {least:.1%} of each.",
            flush=True,
        )
    sys.exit(bool(differing))
