"""Tests state CrewAI's versions for themselves, so that they hold the product's table to the real thing."""

import crewai
from packaging.version import Version


def is_before(version):
    return Version(crewai.__version__) < Version(version)
