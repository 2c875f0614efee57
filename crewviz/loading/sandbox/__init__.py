"""Keeps code that crewviz loads or rehearses from changing a file or reaching a server.

The code runs in a `scratch` copy, under the operating system's `confinement`. `state` says which threads are in a
sandbox, and `writes` refuses at Python's level what the system would, so that a note can name it. In a fork, `handles`
replaces the parent's open files, and `observer` lists the system calls that were refused.
"""
