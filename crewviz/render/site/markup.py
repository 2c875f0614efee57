"""Fills the site's templates, and packs the data that goes in them."""

from __future__ import annotations

import base64
import gzip
import json
from typing import Any

from markupsafe import Markup

from crewviz.render.templating import Templates

_templates = Templates(__package__)


def fill(template: str, **values: Any) -> Markup:
    return Markup(_templates(template, **values))


def packed(data: object) -> str:
    """A run's scenes repeat themselves, and shrink tenfold. Nothing in base64 can end its element, either."""
    return base64.b64encode(gzip.compress(json.dumps(data, separators=(",", ":")).encode(), mtime=0)).decode()
