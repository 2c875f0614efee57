"""Opens a crew or a Flow as it is on disk.

`find` reads the project without running it, and `run` runs just enough of it to get the crew. Meanwhile `guards` stop
the code at its first kickoff, `stand_ins` supply what is missing, and `config` checks its YAML and JSON. `sandbox`
keeps the code from changing files or connecting, and `process` runs it outside the caller's process.
"""
