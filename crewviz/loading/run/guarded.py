"""Runs a project's code with every guard and stand-in in place."""

from __future__ import annotations

from collections.abc import Callable

from crewai import Crew

from crewviz.loading.attempt import Attempt
from crewviz.loading.config.crew_classes import check_crew_classes
from crewviz.loading.config.json_config import adapt_json_loader
from crewviz.loading.guards.connections import refuse_the_outside
from crewviz.loading.guards.console import unattended
from crewviz.loading.guards.kickoffs import stop_at_kickoff
from crewviz.loading.guards.stores import defer_stores
from crewviz.loading.held_notes import held_notes
from crewviz.loading.run.building import Found
from crewviz.loading.run.constructors import adapt_constructors
from crewviz.loading.run.environment import Environment
from crewviz.loading.stand_ins.models import keys_wanted
from crewviz.loading.stand_ins.packages import standing_in_for_packages
from crewviz.loading.stand_ins.variables import note_unset_keys, watch_variables


def run_guarded(attempt: Attempt, environment: Environment, get: Callable[[], Found]) -> Found:
    set_up = environment.set_up
    with environment.entered():
        try:
            with set_up.loading(), standing_in_for_packages(attempt.project), attempt.active():
                attempt.on_halt.append(set_up.reached_kickoff)
                unattended(attempt)
                attempt.cleanup.callback(environment.log_files.adopt_new)  # Before the root logger is put back.
                refuse_the_outside(attempt)
                stop_at_kickoff(attempt)
                defer_stores(attempt)
                adapt_constructors(attempt)
                adapt_json_loader(attempt)
                check_crew_classes(attempt)
                watch_variables(attempt)
                crew, inputs = get()
                note_unset_keys(attempt, keys_wanted(crew) if isinstance(crew, Crew) else [])
        finally:
            environment.keep_changes()
            attempt.notes += held_notes(set_up.latest, attempt.project, "Loading")
    return crew, inputs
