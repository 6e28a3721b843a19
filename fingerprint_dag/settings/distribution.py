from pydantic import Field

from fingerprint_dag.settings.group import Group


class DistributionSettings(Group):
    """How a team's workers share a run. Addresses and passwords come from the environment, since settings are saved."""

    training_queue: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]+$")
    """With workers: the queue for the steps that train networks, such as `gpu`. Without it, any worker takes them."""
    lost_worker_s: int = Field(60, ge=2)
    """With workers: a lost worker's step goes to another after this long. Workers read it when they start."""
