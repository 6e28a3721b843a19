"""How a home is run."""

from pydantic import Field

from fingerprint_dag.settings.group import Group


class ModelSettings(Group):
    """Which classifiers of the paper's label there are."""

    models: list[str] = Field(["logistic", "forest", "boosting", "lstm", "transformer"])
    """The classifiers to train. With none, profiles and the report are still made."""


class OperationSettings(Group):
    """How a home is run. No table's numbers depend on these. Workers' addresses and passwords are not settings."""

    extensions: list[str] = Field([])
    """Your own Python files or modules, with assets, features or models. A relative path starts at the home."""
    kept_runs: int = Field(5, ge=2, le=100)
    """The work of this many runs, on different inputs or settings, stays on disk, so that going back redoes nothing."""
    kept_history: int = Field(100, ge=3, le=900)
    """Dagster keeps this many of the home's runs, and its own MLflow store this many of each asset's and of models."""
    pool_simulated: bool = False
    """Allow simulated and real data in one set of tables, and a model from simulated data on real files."""
    private_radius_m: float = Field(500, ge=0, le=50_000)
    """The report shows no place within this distance of where a logged trip starts, ends or parks. 0 shows all."""
    mlflow_uri: str | None = Field(None, pattern=r"^https?://")
    """An MLflow server to use in place of the home's own database."""
    settle_s: float = Field(10, ge=0)
    """The sensor waits until no input has changed for this long."""
    schedule_cron: str = "0 2 * * *"
    """When the schedule, once switched on, looks for changes (UTC)."""
    dagster_port: int | None = Field(None, ge=1, le=65535)
    """Where `fingerprint ui` serves Dagster, on 127.0.0.1. Without it, the first free port from 3000."""
    mlflow_port: int | None = Field(None, ge=1, le=65535)
    """Where `fingerprint ui` serves MLflow. Without it, the port of last time, or the first free one from 5000."""
    mlflow_browser_url: str | None = Field(None, pattern=r"^https?://")
    """The MLflow server's address in links, where browsers reach it by another name than `mlflow_uri`."""
    training_queue: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]+$")
    """With workers: the queue for the steps that train networks, such as `gpu`. Without it, any worker takes them."""
    lost_worker_s: int = Field(60, ge=2)
    """With workers: a lost worker's step goes to another after this long. Workers read it when they start."""
