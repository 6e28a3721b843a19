"""What counts as following, and as a safety event."""

from typing import Literal

from pydantic import Field

from fingerprint_dag.settings.group import Group, OddFrames


class ObservationSettings(Group):
    """What episodes, lane changes and events depend on."""

    smoothing_frames: OddFrames = 21
    """The odd length of the Savitzky-Golay window that smooths motion, but for the events of a log."""
    neighbourhood_m: float = Field(100, ge=10, le=1000)
    """Vehicles this far ahead or behind are the surrounding traffic."""
    assumed_length_m: float = Field(4.5, gt=0, le=30)
    """The length of a leader whose own is unknown."""
    following_gap_m: float = Field(100, gt=0)
    """A vehicle follows its leader while the bumper gap is at most this."""
    shortest_episode_s: float = Field(5, ge=1)
    """Shorter spells behind one leader are not following episodes."""
    tailgating_s: float = Field(0.6, gt=0)
    """A time gap, bumper to bumper, under this is tailgating."""
    low_ttc_s: float = Field(2, gt=0)
    """A time to collision under this is an event."""
    high_drac_mps2: float = Field(3.35, gt=0)
    """Needing to decelerate harder than this to avoid a crash is an event."""
    hard_braking_mps2: float = Field(3, gt=0)
    """Smoothed deceleration beyond this is hard braking."""
    hard_acceleration_mps2: float = Field(3, gt=0)
    """Smoothed acceleration beyond this is hard acceleration."""
    hard_cornering_mps2: float = Field(4, gt=0)
    """Sideways acceleration beyond this is hard cornering."""
    speeding_mps: float = Field(2.78, gt=0)
    """Driving this much over the limit (10 km/h), or with no limit over other drivers at that place, is speeding."""
    cut_in_s: float = Field(0.6, gt=0)
    """A lane change that leaves the new follower a time gap under this is a cut-in."""
    conflict_pet_s: float = Field(2, gt=0, le=10)
    """Two road users whose paths meet are in conflict if the post-encroachment time is under this."""
    shortest_event_s: float = Field(0.3, ge=0)
    """Shorter spells of low time to collision, high needed deceleration or a hard manoeuvre are not events."""
    shortest_tailgating_s: float = Field(2, ge=0)
    """Shorter spells of tailgating are not events."""
    shortest_speeding_s: float = Field(5, ge=0)
    """Shorter spells of speeding are not events."""
    shortest_exposure_s: float = Field(5, ge=0)
    """A vehicle that is seen for less than this has no event rates."""
    shortest_exposure_m: float = Field(50, gt=0)
    """A vehicle that drives less than this has no event rates."""
    reaction_s: float = Field(3, ge=0, le=30)
    """For this long after a leader cuts in or brakes sharply, what the follower does counts as forced."""


class ScorecardSettings(Group):
    """What only the scorecard depends on."""

    scorecard_period: Literal["week", "month"] = "week"
    """How long a period of the scorecard is. A week starts on Monday."""
