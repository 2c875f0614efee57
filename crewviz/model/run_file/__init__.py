"""Run files: a `Trace` as versioned JSON. docs/run-format.md describes the format."""

from crewviz.model.run_file.document import (
    holds_a_run,
    is_run_file,
    read_trace,
    refuse_to_replace_a_run,
    start_journal,
    write_trace,
)
from crewviz.model.run_file.migrations import FORMAT_VERSION

__all__ = [
    "FORMAT_VERSION",
    "holds_a_run",
    "is_run_file",
    "read_trace",
    "refuse_to_replace_a_run",
    "start_journal",
    "write_trace",
]
