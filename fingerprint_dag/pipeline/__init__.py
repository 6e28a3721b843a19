"""Dagster: assets, checks, the sensor, the schedule and resources. Only the modules that need Dagster import it."""
