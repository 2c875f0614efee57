"""Watches a kickoff, real or rehearsed, and writes down plain data. Nothing here changes what the crew does."""
