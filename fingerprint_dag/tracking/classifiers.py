from fingerprint_dag.tracking.studies import fold_run, log_classifier, log_cross_site

__all__ = ["fold_run", "log_classifier", "log_cross_site"]
