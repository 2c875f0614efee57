"""The teaching kit: the lessons' helpers and exercises, the quiz, the chain's sliders and the site builder.

Importing this package does not import CrewAI, so `start` can come first.
"""

from crewviz.course.exercises import exercise
from crewviz.course.prompts import show_prompt
from crewviz.course.quiz.widget import quiz_last_first
from crewviz.course.workspace import (
    bike_shop_runs,
    bike_shop_trial,
    new_folder,
    offline_embedder,
    recorded_run,
    runs_by_version,
    start,
)

__all__ = [
    "bike_shop_runs",
    "bike_shop_trial",
    "exercise",
    "new_folder",
    "offline_embedder",
    "quiz_last_first",
    "recorded_run",
    "runs_by_version",
    "show_prompt",
    "start",
]
