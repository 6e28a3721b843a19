"""A researcher's own ratings."""

from typing import Literal

from pydantic import Field

from fingerprint_dag.settings.group import Group


class RatingSettings(Group):
    """What only the models of your own ratings depend on."""

    ratings_file: str | None = Field(None, min_length=1)
    """A table of `vehicle_id` and `rating`, or of `driver` and `rating`. A relative path starts at the home."""
    rating_kind: Literal["auto", "classes", "numbers"] = "auto"
    """With `auto`, ratings are numbers if they all are and take over two values, and otherwise classes."""
