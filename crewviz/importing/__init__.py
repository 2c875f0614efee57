"""Opens the traces and databases of runs that crewviz did not record."""
