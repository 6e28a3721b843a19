"""The same stages as Celery steps over a shared home, for a team. Needs the `team` extra."""
