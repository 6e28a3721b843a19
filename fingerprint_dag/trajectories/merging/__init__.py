"""A recording's parts as one ordered table, whose columns agree with each other."""
