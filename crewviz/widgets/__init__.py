"""The explorer widget, and what other widgets share with it."""
