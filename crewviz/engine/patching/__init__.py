"""The one way to wrap a function, and the one way to follow a thread."""
