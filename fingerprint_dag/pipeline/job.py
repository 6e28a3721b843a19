"""The job that materializes everything in one run."""

import dagster as dg

from fingerprint_dag.behaviour.segments import PARTITIONS

JOB_NAME = "profile_drivers"
# With these tags, one run covers every partition, whether the sensor, the command line or the job's page starts it.
ALL_PARTITIONS = {
    "dagster/asset_partition_range_start": "0",
    "dagster/asset_partition_range_end": str(PARTITIONS - 1),
}

job = dg.define_asset_job(
    JOB_NAME, description="From trajectory files to driver profiles, models and the report.", run_tags=ALL_PARTITIONS
)
