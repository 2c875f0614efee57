"""Opens runs that crewviz did not record: a tracer's spans, or CrewAI's database of its last kickoff.

`files` and `span_formats` read spans, `conventions` say what each stands for, and `span_trees` finds the runs. The
`*_events` modules turn a run into capture's events, which are then attributed as a recording's are.
"""
