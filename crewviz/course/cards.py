"""Fills the course's templates. Their styles are inline, as an untrusted notebook drops every style sheet."""

from crewviz.render.templating import Templates
from crewviz.render.theme import faded

card = Templates(__package__, faded=faded)
