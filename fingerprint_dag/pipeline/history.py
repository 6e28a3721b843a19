from fingerprint_dag.pipeline.instance import drop_history as drop_history
