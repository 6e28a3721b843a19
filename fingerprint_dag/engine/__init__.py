"""The assets, and the making of them. It needs no Dagster."""
