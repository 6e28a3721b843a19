"""Dagster's entry point. The home is $FINGERPRINT_HOME, or ./fingerprint_home."""

from fingerprint_dag.pipeline.repository import build_definitions

defs = build_definitions()
