"""The largest things that crewviz accepts. Each is far above real use."""

MAX_TASKS = 1_000
"""Tasks in one crew."""

MAX_SAVED_TASKS = 100_000
"""Tasks in a run file. Each call that a Flow makes by itself is one."""

MAX_RUNS = 50_000
"""Runs that are opened together."""

MAX_ANSWER_CHARS = 20_000_000
"""Characters in one scripted answer."""

MAX_FILE_BYTES = 256 * 2**20
"""The size of a run file."""

MAX_TRACE_BYTES = 2**30
"""The size of one file of spans."""

MAX_SPANS = 1_000_000
"""Spans in the files that are opened together."""

MAX_TEXT_CHARS = 100_000_000
"""Characters in one text of a run file, and in one request once its segments are joined."""

MAX_NESTING = 100
"""Levels of lists and objects in a run's inputs, and in what is sent beside a message's text."""

MAX_ITEMS = 2_000_000
"""Texts, segments and other list items in a run file, not counting the calls' references to segments."""

MAX_SEGMENT_USES = 20_000_000
"""References from calls to segments in a run file."""

MAX_EXPANDED_CHARS = 10_000_000_000
"""Characters in a saved run if each text were written out wherever it is used."""

MOST_FACTS = 8
"""A rehearsal saves each sentence of an answer to memory as a fact, up to this many."""


def facts_in_filler(tokens: int) -> int:
    """Return how many facts a rehearsal saves of filler. It goes by size alone, so that a forecast can tell."""
    return max(1, min(MOST_FACTS, tokens // 20))
