from fingerprint_dag.fingerprints.adaptation import pair_halves

__all__ = ["pair_halves"]
