"""Answers in place of a model: from a script where there is one, otherwise with filler."""
