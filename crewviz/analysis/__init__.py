"""Pure functions over the records: the context rule, attribution, tokens, cost and checks."""
