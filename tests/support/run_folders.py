"""Folders of saved runs, made without CrewAI."""

import os
from dataclasses import replace
from datetime import datetime, timedelta, timezone

from crewviz.api.run import Run
from tests.support.sample_traces import all_prior_trace, edited

FIRST_START = datetime(2025, 3, 1, 9, tzinfo=timezone.utc)


def save_run(folder, number, name=None, tasks=2, **changes):
    """A recording that started `number` hours after the first. Neither its file's name nor its time gives that away."""
    trace = all_prior_trace([f"Answer {task} of run {number}. " * (number % 7 + 1) for task in range(tasks)])
    outline = replace(trace.outline, name=name or f"hive {number}")
    facts = {"origin": "recording", "id": str(number), "started": FIRST_START + timedelta(hours=number)}
    folder.mkdir(exist_ok=True)
    file = folder / f"run-{number}.json"
    Run(edited(trace, outline=outline, **facts | changes)).save(file)
    os.utime(file, (0, 1e9 - number))
    return file
