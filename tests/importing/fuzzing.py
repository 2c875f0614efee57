"""Damages real exports at random. Whatever comes of it must be a clear error, or runs that draw and save.

`python -m tests.importing.fuzzing COUNT FILE...` searches for longer.
"""

import json
import random
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import crewviz

ODD = [None, True, -1, 1e400, 10**30, "", "\ud800<b>{x}", "{", '{"a', "[{'", [], [None], [[]], {}, {"role": 3}, "NaN"]


def damaged(value, chance):
    """Return a JSON value with one thing removed, doubled, cut short or replaced, perhaps inside a string of JSON."""
    if isinstance(value, str) and value[:1] in ("{", "[") and chance.random() < 0.8:
        with suppress(ValueError):
            return json.dumps(damaged(json.loads(value), chance))
    if isinstance(value, dict | list) and value and chance.random() < 0.985:
        value, roll = value.copy(), chance.random()
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        key = "attributes" if isinstance(value, dict) and "attributes" in value and roll > 0.3 else key
        if roll < (0.1 if len(value) > 3 else 0.01):
            del value[key]
        elif roll < 0.15 and isinstance(value, list):
            value.append(value[key])
        else:
            value[key] = damaged(value[key], chance)
        return value
    return (
        value[: chance.randrange(len(value))]
        if isinstance(value, str) and value and chance.random() < 0.5
        else chance.choice(ODD)
    )


def opens_or_says_why(document, seed, folder):
    """Return whether the document, damaged in a few places, still opened."""
    chance = random.Random(seed)
    for _ in range(chance.randint(1, 8)):
        document = damaged(document, chance)
    (folder / "spans.json").write_text(json.dumps(document))
    try:
        runs = crewviz.load_runs(folder / "spans.json")
    except crewviz.RunFileError as error:
        assert "spans.json" in str(error)
        return False
    for run in runs:
        run.save(folder / "run.json")
        assert crewviz.load_run(folder / "run.json").to_records() == run.to_records()
        assert not any("failed to follow" in note for note in run.notes)
        assert run._repr_html_() and crewviz.check(run)._repr_html_()
    return True


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[2:]:
            export, opened = json.loads(Path(name).read_text("utf-8")), 0
            for number in range(int(sys.argv[1])):
                try:
                    opened += opens_or_says_why(export, number, Path(scratch))
                except Exception as fault:
                    fault.args = (*fault.args, f"{name}, seed {number}")
                    raise
            print(f"{name}: {opened} of {sys.argv[1]} opened, and the rest said why not")
