"""Questions that a researcher asks of the tables: groups, own ratings and experiments."""
