"""Run files: a `Trace` as versioned JSON. docs/run-format.md describes the format."""

from crewviz.model.run_file.document import is_run_file, read_trace, write_trace
from crewviz.model.run_file.migrations import FORMAT_VERSION

__all__ = ["FORMAT_VERSION", "is_run_file", "read_trace", "write_trace"]
