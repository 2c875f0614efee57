"""Opens a crew as it is on disk.

`discovery` finds the crews without running anything, `building` runs just enough code to get one, and `project` puts
the process back afterwards. While the code runs, `guards` stops it at the first kickoff, and `packages`, `models`,
`stores`, `variables` and `constructors` stand in for what is missing.
"""

from crewviz.loading.failures import SeveralCrews
from crewviz.loading.loaded import LoadedCrew
from crewviz.loading.loader import load_crew

__all__ = ["LoadedCrew", "SeveralCrews", "load_crew"]
