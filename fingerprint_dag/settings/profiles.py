"""What is said of each driver: traits, scores and styles, the learnt fingerprint, and a researcher's own ratings."""

from typing import Literal

from pydantic import Field

from fingerprint_dag.settings.group import Group


class ProfileSettings(Group):
    """What only traits, scores and styles depend on."""

    score_interval: float = Field(0.9, gt=0, lt=1)
    """The probability between `score_low` and `score_high`."""
    max_styles: int = Field(8, ge=2, le=8)
    """At most this many styles are named: the commonest."""


class FingerprintSettings(Group):
    """What only the learnt fingerprints depend on."""

    adapt_fingerprints: bool = True
    """Try adapting fingerprints to your own trips. It is kept only where it helps on trips that were held out."""
    stranger_share: float = Field(0.4, gt=0, lt=1)
    """The share of trips given to `identify` that you expect to be by none of the known drivers."""
    false_alarm_rate: float = Field(0.05, gt=0, lt=1)
    """The share of trips with the right driver's name that may be flagged as `doubtful`."""
    false_claim_share: float = Field(0.5, gt=0, lt=1)
    """The share of trips that you expect to name the wrong driver. It changes `claimed_probability`, and no flag."""
    fine_tuning_steps: int | None = Field(None, ge=0)
    """Steps of fine-tuning the encoder on your trips; 0 is none. By default up to 40, by the amount of driving."""


class RatingSettings(Group):
    """What only the models of your own ratings depend on."""

    ratings_file: str | None = Field(None, min_length=1)
    """A table of `vehicle_id` and `rating`, or of `driver` and `rating`. A relative path starts at the home."""
    rating_kind: Literal["auto", "classes", "numbers"] = "auto"
    """With `auto`, ratings are numbers if they all are and take over two values, and otherwise classes."""
