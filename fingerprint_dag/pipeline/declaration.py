"""What an extension declares its assets with. Importing this imports no Dagster."""

from fingerprint_dag.engine.declaration import Contents, stored_asset

__all__ = ["Contents", "stored_asset"]
