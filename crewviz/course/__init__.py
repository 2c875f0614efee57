"""What the lessons need beside the kit itself. Importing it does not import CrewAI, so `start` can come first."""

from crewviz.course.exercises import exercise
from crewviz.course.prompts import show_prompt
from crewviz.course.workspace import new_folder, offline_embedder, recorded_run, start

__all__ = ["exercise", "new_folder", "offline_embedder", "recorded_run", "show_prompt", "start"]
