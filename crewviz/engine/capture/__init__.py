"""Watches a kickoff, real or rehearsed, and writes its trace. Nothing here changes what the crew does."""
