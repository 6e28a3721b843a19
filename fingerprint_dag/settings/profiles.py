"""Traits, scores and styles."""

from pydantic import Field

from fingerprint_dag.settings.group import Group


class ProfileSettings(Group):
    """What only traits, scores and styles depend on."""

    score_interval: float = Field(0.9, gt=0, lt=1)
    """The probability between `score_low` and `score_high`."""
    max_styles: int = Field(8, ge=2, le=8)
    """At most this many styles are named: the commonest."""
