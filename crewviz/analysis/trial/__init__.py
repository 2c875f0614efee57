"""Tests what a task needs, by asking its model again without one part. Sending is left to the caller."""
