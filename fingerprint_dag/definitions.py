"""Dagster's entry point. The home is $FINGERPRINT_HOME, or ./fingerprint_home."""

import dagster as dg

from fingerprint_dag.pipeline.instance import JOB_NAME
from fingerprint_dag.pipeline.repository import home_definitions
from fingerprint_dag.runtime import tune_process

tune_process(lasting=True)  # the runs that the UI and the sensor start come through here
defs = home_definitions()


def whole_job() -> dg.JobDefinition:
    """How workers find the job of a run that the command line started."""
    return defs.resolve_job_def(JOB_NAME)
