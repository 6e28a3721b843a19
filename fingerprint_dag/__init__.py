"""Driver behaviour profiles from vehicle trajectories. The Python API is `fingerprint_dag.api`."""
