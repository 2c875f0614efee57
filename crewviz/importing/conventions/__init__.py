"""One module for each way in which tracers name a span's attributes. Each has `read`, which returns a part of a run."""
