"""Opens a crew as it is on disk.

`find` reads the project without running it, and `run` runs just enough of it to get the crew. Meanwhile `guards` stop
it at the first kickoff, `stand_ins` supply what is missing, and `config` checks its YAML and JSON.
"""
