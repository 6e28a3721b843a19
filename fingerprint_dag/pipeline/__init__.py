"""The adapter to Dagster: steps, the sensor and workers."""
