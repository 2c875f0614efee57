"""Holds back changes to files, so that code sees them and the disk does not.

`reading`, `changing`, `opening` and `databases` stand in for the few functions that the rest of the standard library
is built on. They act on an `Overlay`, which `holding` puts in force. `set_up` keeps a load's overlay for later runs.
All of it runs in a project's own Python, so it imports only the standard library and `crewviz.engine.patching`.
"""
