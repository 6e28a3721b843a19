"""The learnt fingerprint."""

from pydantic import Field

from fingerprint_dag.settings.group import Group


class FingerprintSettings(Group):
    """What only the learnt fingerprints depend on."""

    adapt_fingerprints: bool = True
    """Try adapting fingerprints to your own trips. It is kept only where it helps on trips that were held out."""

    stranger_share: float = Field(0.4, gt=0, lt=1)
    """The share of trips given to `identify` that you expect to be by none of the known drivers."""
