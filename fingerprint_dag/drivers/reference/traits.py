"""The traits: what each measures in traffic, and the conditions under which drivers are compared."""

from dataclasses import dataclass

import polars as pl

from fingerprint_dag.drivers.reference.situations import (
    accel,
    alone,
    closing,
    gap,
    halting,
    leader_speed,
    moving,
    speed,
    traffic_speed,
    unhindered,
)
from fingerprint_dag.trajectories.traffic.context import MOVING_MPS

FEWEST_VEHICLES = 10  # with evidence of something, for it to be measured at all
SETTLING_S = 15
OPEN_ROAD_MPS = 25  # traffic this fast flows freely, even where others go faster still
FLOWING_SHARE = 0.85  # of the speed of free flow
SWING_SAMPLES = 5


@dataclass(frozen=True, eq=False)
class Trait:
    name: str  # its column in the drivers table
    label: str
    sign: int  # 1 where a high value raises the score, 0 where it only describes
    high: str  # what a driver with a high value does, compared with others
    low: str
    styles: tuple[str, str] | None  # the names of styles that are high and low in it; None if it shapes no style
    value: pl.Expr | None = None  # of a sample in traffic; null where the sample is no evidence
    conditions: tuple[str, ...] = ()
    signal: str = "speed"  # its word in `score_signals`
    weight: pl.Expr | None = None  # of a sample, up to 1
    limit: float = float("inf")  # a sample counts as no further than this from what is expected
    within: str = "road"  # position is learnt for each "road", or for each "line" of it
    least: float = -float("inf")  # that can be expected
    drift: float = 0  # the variance of its slow drift within a driver, as a share of that between drivers
    usual_spread: float = 0  # its standard deviation between drivers, where that is known before any are seen
    from_acceleration: bool = False  # such traits measure much the same motion, and the source's noise with it
    loading: tuple[float, float] = (0.3, 0.1)  # the prior mean and deviation of its correlation with aggressiveness
    # Intervals credit it with no more: traits also agree for mechanical reasons, as a close follower brakes more.
    trusted_loading: float = 0.8
    must_repeat: bool = False  # it enters the score only if two halves of each person's evidence agree
    defining: bool = False  # a score needs evidence of one such trait

    @property
    def by_person(self) -> bool:
        """Whether it is a person's habit, about which their trips vary. Else each vehicle has a level of its own."""
        return self.must_repeat or self.usual_spread > 0


sustained, leader_sustained = pl.col("sustained"), pl.col("leader_sustained")
# The speed that others set: the neighbours, else the leader, else those who drove the same road alone.
ambient_speed = pl.coalesce(traffic_speed, pl.when(~alone).then(leader_speed), "road_speed_mps")
usual_speed = pl.coalesce(traffic_speed, pl.when(alone).then("road_speed_mps")).clip(MOVING_MPS)

# After a change of leader, the gap is the one the driver was handed, and only slowly becomes the one they want.
settled = (pl.col("behind_leader_s") / SETTLING_S).clip(0.05, 1).fill_null(1)
in_lane = pl.when("crossing").then(0.2).otherwise(1)  # between lanes, a driver minds two leaders
steady = 1 / (1 + closing.fill_null(0) ** 2)  # a gap that is closing or opening is not the chosen one
rolling = (speed / MOVING_MPS).clip(0.01, 1)  # the gap at a red light is chosen once, however long the wait
# The two terms that hold a driver back in the Intelligent Driver Model. Near the speed of free flow, everybody's gap
# grows whatever their taste, and the second term allows for that.
free_speed = pl.col("free_speed_mps")
free_term = (speed / free_speed).clip(None, 1.5) ** 4
closeness = (((3 + speed) / (gap + 1)).clip(None, 10) ** 2 + free_term).log() / 2
# The fourth difference of position passes swings of five to ten seconds, which are the driver's own. Tracking noise is
# quicker, and the traffic's waves are slower.
swing = pl.when(pl.col("track").shift(2 * SWING_SAMPLES) == pl.col("track").shift(-2 * SWING_SAMPLES)).then(
    sum(
        factor * pl.col("position_m").shift(step * SWING_SAMPLES)
        for step, factor in enumerate((1, -4, 6, -4, 1), start=-2)
    )
)
near_provocation = pl.col("provoked").cast(pl.UInt8).rolling_max(2 * SWING_SAMPLES + 1, center=True) > 0
# Habits of speed and lane show by the metre, and a minute in a queue shows little of them.
under_way = (speed / 15).clip(0.05, 1)
# In a queue, a driver has the speed of their lane. They choose it in flowing traffic, with room ahead.
open_speed = free_speed.clip(None, OPEN_ROAD_MPS)
flowing = ~halting & (pl.max_horizontal(speed, traffic_speed) > FLOWING_SHARE * open_speed)
room_ahead = ((gap / (speed + 3) / 3) ** 2).clip(0.01, 1).fill_null(1)

CONDITIONS = {
    "speed": speed,
    "leader_speed": pl.coalesce(leader_speed, speed),
    "ambient_speed": ambient_speed,
    "usual_speed": usual_speed,
    "density": pl.col("density_per_km"),
    "closing": closing,
    "leader_accel": pl.col("leader_accel_mps2"),
    "leader_sustained": leader_sustained,
    "leader_earlier": leader_sustained.shift(4).over("track"),  # a follower repeats it about 2 s later
    "closeness": closeness,
    "position_m": pl.col("position_m"),
    "lane": pl.col("lane"),
    "turn": pl.col("turn_deg"),
    "shared_lane": pl.when(~alone).then("lane"),  # others set a lane's pace; on an empty road, any lane will do
}
_ROAD = ("position_m", "lane")
_FOLLOWING = ("speed", "ambient_speed", "closing", "leader_accel", "position_m")

# Values are bounded, so that a tracking fault cannot bend the curves for everybody.
TRAITS = (
    Trait(
        "close_following",
        "Close following",
        1,
        "keeps a shorter gap for the speed",
        "keeps a longer gap for the speed",
        ("close follower", "distant follower"),
        closeness,
        # Not the closing speed: it is a consequence of the gap that the driver keeps.
        ("leader_speed", "ambient_speed", "leader_sustained", "leader_earlier", "road"),
        signal="gap",
        weight=settled * in_lane * steady * rolling,
        limit=0.55,
        drift=0.5,
        loading=(0.9, 0.03),
        defining=True,
    ),
    Trait(
        "acceleration_intensity",
        "Acceleration intensity",
        1,
        "speeds up harder",
        "speeds up more gently",
        ("brisk starter", "gentle starter"),
        pl.when(moving & (sustained > 0)).then(sustained.clip(None, 3)),
        ("speed", "ambient_speed", "closing", "leader_sustained", "leader_earlier", "position_m"),
        from_acceleration=True,
    ),
    Trait(
        "braking_intensity",
        "Braking intensity",
        1,
        "brakes harder",
        "brakes more gently",
        ("hard braker", "gentle braker"),
        pl.when(~halting & (sustained < 0) & ~pl.col("provoked")).then(-sustained.clip(-3)),
        _FOLLOWING,
        weight=under_way,
        from_acceleration=True,
    ),
    Trait(
        "cornering",
        "Cornering",
        1,
        "takes corners faster",
        "takes corners more gently",
        ("fast cornerer", "gentle cornerer"),
        signal="turning",
    ),
    Trait(
        "relative_speed",
        "Speed against others",
        1,
        "drives faster",
        "drives more slowly",
        ("fast mover", "slow mover"),
        pl.when(unhindered | flowing).then((speed / usual_speed).clip(1 / 3, 3).log()),
        ("usual_speed", "shared_lane", "position_m"),
        signal="others' speed",
        weight=pl.when(unhindered).then(1).otherwise(((speed / open_speed) ** 8).clip(0.01, 1) * room_ahead),
        limit=0.5,
        drift=0.5,
        loading=(0.7, 0.1),
        defining=True,
    ),
    Trait(
        "cruising_speed",
        "Cruising speed on fast roads",
        1,
        "cruises faster on fast roads, whose limits are unknown",
        "cruises more slowly on fast roads, whose limits are unknown",
        ("fast cruiser", "slow cruiser"),
    ),
    Trait(
        "lane_changing",
        "Chosen lane changes",
        1,
        "changes lane more often",
        "changes lane less often",
        ("lane changer", "lane holder"),
        pl.when(moving).then("chosen_changes"),
        ("ambient_speed", "density", "position_m"),
        signal="lanes",
        weight=under_way,
        least=0,
    ),
    Trait(
        "tight_merging",
        "Tight gaps accepted",
        1,
        "changes lane into smaller gaps",
        "changes lane into larger gaps",
        ("tight merger", "roomy merger"),
        -pl.col("accepted_gap_s").clip(0.1, 5).log(),
        ("speed", "density"),
        signal="gap",
    ),
    Trait(
        "gap_acceptance",
        "Short gaps at junctions",
        1,
        "pulls out into shorter gaps at junctions",
        "waits for longer gaps at junctions",
        None,
        -pl.col("critical_gap_s"),
        ("turn", "road"),
        signal="junctions",
        must_repeat=True,
    ),
    Trait(
        "unsteady_speed",
        "Unsteady speed",
        1,
        "surges and eases off more",
        "holds a steadier speed",
        ("restless", "steady"),
        pl.when(~near_provocation & ~halting & accel.is_not_null()).then(swing.abs().clip(None, 100).sqrt()),
        _FOLLOWING,
        weight=under_way,
        from_acceleration=True,
    ),
    Trait(
        "closing_in",
        "Closing in",
        0,
        "closes in on the vehicle ahead faster",
        "closes in on the vehicle ahead more slowly",
        ("fast closer", "slow closer"),
        pl.when(closing > 0).then(closing.clip(None, 9).sqrt()),
        ("speed", "closeness", *_ROAD),
        weight=settled * under_way,
    ),
    Trait(
        "lane_offset",
        "Place in the lane",
        0,
        "keeps further to the side of the lane where lateral position is higher (in NGSIM, the right)",
        "keeps further to the side of the lane where lateral position is lower (in NGSIM, the left)",
        None,
        pl.when(~pl.col("crossing")).then(pl.col("offset_m").clip(-2, 2)),
        ("position_m",),
        weight=under_way,
        limit=0.6,
        drift=0.5,
        within="line",
    ),
    Trait(
        "lane_wandering",
        "Wandering in the lane",
        0,
        "moves about more within the lane",
        "holds a steadier line",
        ("wanderer", "line holder"),
        pl.when(moving & ~pl.col("crossing")).then(pl.col("lateral_speed_mps").abs().clip(None, 2).sqrt()),
        ("speed", *_ROAD),
        weight=under_way,
    ),
)
TRAIT_NAMES = [trait.name for trait in TRAITS]
TRAIT_ERRORS = [f"{name}_error" for name in TRAIT_NAMES]  # the columns of their posterior standard deviations
