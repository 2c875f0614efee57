"""Fills the page's templates."""

from crewviz.analysis.wording import counted
from crewviz.render.templating import Templates
from crewviz.render.theme import task_colour

fill = Templates(__package__, counted=counted, colour=task_colour)
