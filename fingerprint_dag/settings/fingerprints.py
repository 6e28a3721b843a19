"""The learnt fingerprint."""

from fingerprint_dag.settings.group import Group


class FingerprintSettings(Group):
    """What only the learnt fingerprints depend on."""
