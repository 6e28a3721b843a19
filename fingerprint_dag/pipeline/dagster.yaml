# Dagster's instance settings. A new home gets a copy in its dagster/ folder.
telemetry:
  enabled: false

nux:
  enabled: false

# Progress goes to the run's event log. Capturing stdout as well would cost two helper processes a step.
python_logs:
  python_log_level: INFO
  managed_python_loggers: [fingerprint_dag]
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

# The home's lock makes runs take turns, and a killed run frees it. A limit in the queue would count a killed run.
run_queue:
  max_concurrent_runs: -1
  dequeue_interval_seconds: 1

retention:
  sensor:
    purge_after_days:
      skipped: 1
