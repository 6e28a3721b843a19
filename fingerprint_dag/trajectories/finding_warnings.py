"""These have moved to `load`."""

from fingerprint_dag.trajectories.load import FindingWarning, recordings_of, warn_of_findings

__all__ = ["FindingWarning", "recordings_of", "warn_of_findings"]
