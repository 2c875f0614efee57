"""Reads runs and requests into forms that can be compared."""

import json
import re

import pytest

from tests.support.building import segments, sent
from tests.support.versions import is_before

LACKS = re.compile(r"CrewAI \S+ lacks.{0,200}")


def since(version):
    return pytest.mark.skipif(is_before(version), reason=f"CrewAI has this from {version} on")


def gaps(run):
    """Where crewviz did not understand this CrewAI: text of unknown origin, and notes that something is missing."""
    unknown = [segment.text for call in run.calls for segment in segments(call, "unknown")]
    return unknown + [note for note in run.notes if LACKS.search(note)]


def as_seen(call):
    """A call's messages, and the schemas that go beside them."""
    beside = [each for each in call.segments if each.message is None and each.kind in ("tools", "schema")]
    return call.messages, [json.loads(segment.text) for segment in beside]


def as_sent(request):
    """The same for a request in the wire's log."""
    return sent(request), [*request.get("tools", ()), *filter(None, [request.get("response_format")])]
