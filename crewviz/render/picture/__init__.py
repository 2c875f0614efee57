"""The picture of a run: `board` says what is in it, `layout` where, and the other modules draw one layer each."""
