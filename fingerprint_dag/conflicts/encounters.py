"""The `conflicts` table: each close encounter of two road users once, with its kind and who encroached."""

import math

import numpy as np
import polars as pl

from fingerprint_dag.conflicts.boxes import Rows
from fingerprint_dag.conflicts.movements import OTHER_WAY, Movements
from fingerprint_dag.conflicts.search import LOOK_M, Search
from fingerprint_dag.schema import FRAME_RATE_HZ, PLACE
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.trajectories.road.centre_line import LANE_WIDTH_M
from fingerprint_dag.trajectories.runs import row_keys

CONFLICTS = pl.Schema(
    {
        "vehicle_id": pl.String(),  # the one who came second
        "other_vehicle_id": pl.String(),
        "kind": pl.String(),  # rear_end, lane_change, merging or crossing
        "frame": pl.Int32(),
        "pet_s": pl.Float64(),
        "min_ttc_s": pl.Float64(),
        "encroacher_id": pl.String(),
        "angle_deg": pl.Float32(),
        "vehicle_class": pl.String(),
        "other_vehicle_class": pl.String(),
        "speed_mps": pl.Float32(),
        "other_speed_mps": pl.Float32(),
        "position_m": pl.Float64(),
        "lane": pl.Int16(),
        **PLACE,
        "on_ramp": pl.Boolean(),  # this and the last are not public
        "fault": pl.Boolean(),
    }
)
# Closer than these, two vehicles cannot have stayed apart: no tyre gives much over 1 g, and no brake acts sooner.
TYRE_LIMIT_MPS2 = 12.0
LEAST_TTC_S = 0.2
_ANEW_S = 5  # after this long, the same two meet anew
_OTHER_LANE_M = 0.3  # of room between two sides; with less, one only follows the other off centre
_LANE_CHANGE_S = 3.0  # this long before two paths meet, a lane change has hardly begun
_SLOWER_MPS = 1.0  # by less than this, neither came more slowly, and the second is taken to have encroached
_UNYIELDING_MPS = 8.0  # of two that cross faster than this, neither is creeping past the other within a tracking error
_BRIDGE_M = 30.0  # about the width of a motorway


def find_conflicts(search: Search, ramp_lanes: tuple[int, ...], settings: ObservationSettings) -> pl.DataFrame:
    """CONFLICTS in which one of the two is studied, and the tracking faults that look like them."""
    movements = search.movements
    courses = search.collision_courses(settings.low_ttc_s)
    spots = search.encroachments(*_seconds_to_measure(search, courses, settings.conflict_pet_s))
    met = _encounters(movements, courses, spots.filter(pl.col("lag_s").abs() < settings.conflict_pet_s))
    second, first, at_second, at_first = _in_order_of_arrival(movements, met)
    on_ramp = movements.frames.select(pl.col("on_ramp").fill_null(False) | pl.col("lane").is_in(list(ramp_lanes)))
    ramp = on_ramp.to_series().fill_null(False).to_numpy()
    back_m = np.maximum(LOOK_M, _LANE_CHANGE_S * np.minimum(movements.speed[at_first], movements.speed[at_second]))
    before = movements.together(at_first, at_second, -back_m)
    kind = _kinds(movements, (at_first, at_second), before, ramp[before[0]] != ramp[before[1]])
    # Neighbours whose sides only graze the same ground do so within any tracking's error.
    later = [movements.together(at_first, at_second, share * back_m) for share in (0, 1 / 3, 1)]
    grazed = (kind == "lane_change") & np.all([movements.are_apart(*rows, -_OTHER_LANE_M) for rows in later], axis=0)
    bridged = _at_bridges(movements, (at_first, at_second), kind == "crossing", met["pet_s"].to_numpy())
    first_encroached = _first_encroached(movements, (at_first, at_second), before, kind)
    # A follower is always on its leader's ground, so the two are closest where the time to collision is least.
    following = (kind == "rear_end") & met["min_ttc_s"].is_not_null().to_numpy()
    on_course = met.select("course_one", "course_other").to_numpy().T
    on_course = np.where(movements.vehicle[on_course[0]] == movements.vehicle[second], on_course, on_course[::-1])
    second, first = np.where(following, on_course, [second, first])
    own, others = movements.frames[second], movements.frames[first]
    return (
        own.hstack(met.select("pet_s", "min_ttc_s", "drac_mps2"))
        .with_columns(
            pl.col("studied") | others["studied"],
            other_vehicle_id=others["vehicle_id"],
            other_vehicle_class=others["vehicle_class"],
            other_speed_mps=others["speed_mps"],
            kind=pl.Series(kind, dtype=pl.String),
            encroacher_id=others["vehicle_id"].zip_with(pl.Series(first_encroached), own["vehicle_id"]),
            angle_deg=np.degrees(movements.angle(first, second)),
            on_ramp=ramp[np.where(first_encroached, *before)],
        )
        .filter(
            "studied",
            pl.Series(~bridged),
            pl.Series((kind != "rear_end") & ~grazed) | pl.col("min_ttc_s").is_not_null(),
        )
        .with_columns(
            pl.when(pl.col("kind") != "rear_end").then(pl.col("encroacher_id", "pet_s")),
            fault=pl.any_horizontal(
                pl.col("pet_s") == 0,
                pl.col("min_ttc_s") < LEAST_TTC_S,
                (pl.col("kind") == "rear_end") & (pl.col("drac_mps2") > TYRE_LIMIT_MPS2),
            ).fill_null(False),
        )
        .select(CONFLICTS.names())
        .cast(CONFLICTS)
        .sort("frame", "vehicle_id", "other_vehicle_id")
    )


def _seconds_to_measure(search: Search, courses: pl.DataFrame, pet_s: float) -> tuple[Rows, Rows]:
    """Every follower is on its leader's ground. That is measured only where paths meet, or on a collision course."""
    pairs = search.shared_ground(np.arange(len(search.second)), range(math.ceil(pet_s) + 2), search.second)
    once = (search.second[pairs[0]] < search.second[pairs[1]]) | (pairs[0] < pairs[1])
    one, other = np.minimum(*pairs)[once], np.maximum(*pairs)[once]
    own, others = (search.movements.seconds.holding(courses[name].to_numpy()) for name in ("one", "other"))
    heading_for = row_keys(np.r_[own, others], search.vehicle[np.r_[others, own]])
    on_course = np.isin(row_keys(np.array([one, other]), search.vehicle[np.array([other, one])]), heading_for)
    wanted = on_course.any(axis=0) | search.came_apart(one, other)
    return one[wanted], other[wanted]


def _encounters(movements: Movements, courses: pl.DataFrame, spots: pl.DataFrame) -> pl.DataFrame:
    """One row for each spell in which two were close: its measures, and the rows of the closest and the first touch."""
    close = pl.concat([courses, spots], how="diagonal")
    one, other = close["one"].to_numpy(), close["other"].to_numpy()
    pair, frame, pet, ttc = pl.col("pair"), pl.col("frame"), pl.col("lag_s").abs(), pl.col("ttc_s")
    close = close.with_columns(
        pair=row_keys(movements.vehicle[one], movements.vehicle[other]),
        frame=np.maximum(movements.frame[one], movements.frame[other]),
        closing_mps=np.abs(movements.boxes.velocity[one] - movements.boxes.velocity[other]),
    ).sort("pair", "frame", "one", "other", "ttc_s")
    anew = (pair != pair.shift()) | (frame.diff() > _ANEW_S * FRAME_RATE_HZ)
    # Rounded, so that of equal values the earliest is taken, whichever way the plane is turned.
    closest = pl.coalesce(pet.round(3).arg_min(), ttc.round(3).arg_min())
    return close.group_by(anew.fill_null(True).cum_sum(), maintain_order=True).agg(
        pl.col("one", "other", "lag_s").get(closest),
        pl.col("one", "other")
        .get(pl.coalesce(pl.when(pet.count() > 0).then(pet.is_not_null().arg_max()), closest))
        .name.prefix("at_"),
        pl.col("one", "other").get(pl.coalesce(ttc.round(3).arg_min(), closest)).name.prefix("course_"),
        pet_s=pet.min(),
        min_ttc_s=ttc.min(),
        drac_mps2=(pl.col("closing_mps") / (2 * ttc)).max(),
    )


def _in_order_of_arrival(movements: Movements, met: pl.DataFrame) -> tuple[Rows, Rows, Rows, Rows]:
    """The rows of the second and the first at the closest moment, and then at the spot where their paths meet.

    With no shared spot, that is where they would have collided, and the second is the one who would have struck.
    """
    rows, at = met.select("one", "other").to_numpy().T, met.select("at_one", "at_other").to_numpy().T
    lag, boxes = met["lag_s"].to_numpy(), movements.boxes[rows]
    ttc = np.where(np.isnan(lag), met["min_ttc_s"].to_numpy(), 0)
    at = np.where(np.isnan(lag), movements.rows_after(at, movements.speed[at] * ttc), at)
    centre = boxes.centre + boxes.velocity * ttc
    ahead = ((centre[::-1] - centre) * boxes.heading.conj()).real / boxes.half_length
    other_is_second = np.where(np.isnan(lag), ahead[1] > ahead[0], lag > 0)
    (second, first), (at_second, at_first) = (np.where(other_is_second, each[::-1], each) for each in (rows, at))
    return second, first, at_second, at_first


def _kinds(movements: Movements, at: tuple[Rows, Rows], before: tuple[Rows, Rows], by_ramp: np.ndarray) -> np.ndarray:
    """By where the two paths lie before the spot and after it, so that a bend that both follow counts for nothing."""
    from_other_lane, from_other_road = (movements.are_apart(*before, room) for room in (_OTHER_LANE_M, LANE_WIDTH_M))
    # Two that join and soon part again, as on a roundabout, run the same way in between.
    later = (movements.together(*at, share * LOOK_M) for share in (1 / 2, 1))
    to_other_road = np.all([movements.angle(*rows) > OTHER_WAY for rows in later], axis=0)
    tests = {
        "rear_end": ~from_other_lane,
        "crossing": from_other_road & to_other_road,
        "merging": from_other_road | by_ramp,
    }
    return np.select(list(tests.values()), list(tests), "lane_change")


def _at_bridges(movements: Movements, at: tuple[Rows, Rows], crossing: np.ndarray, pet_s: np.ndarray) -> np.ndarray:
    """The crossings on two levels. Files give no heights, but there two pairs or more pass through each other."""
    spots = movements.boxes.centre[at[0]]
    through = crossing & (pet_s == 0) & (movements.speed[np.array(at)].min(axis=0) > _UNYIELDING_MPS)
    witnesses = sum((np.abs(spots - spot) < _BRIDGE_M for spot in spots[through]), np.zeros(len(spots), int))
    return crossing & (witnesses >= 2)


def _first_encroached(
    movements: Movements, at: tuple[Rows, Rows], before: tuple[Rows, Rows], kind: np.ndarray
) -> np.ndarray:
    """Whether it was the first who entered the other's way.

    Along one road, that is the one who moved further sideways. No file says who has priority at a junction, but the one
    who gives way comes more slowly. A driver answers for crossing the way of a pedestrian or cyclist.
    """
    now, then, frames = np.array(at), np.array(before), movements.frames
    lateral = frames["lateral_m"].to_numpy()
    across_road = np.abs(lateral[now] - lateral[then])
    on_road = ~np.isnan(across_road).any(axis=0)
    sideways = np.where(on_road, across_road, np.abs(movements.seen_from(then, movements.boxes.centre[now]).imag))
    frames_taken = np.maximum(now - then, 1)
    pace = np.where(
        now > then,
        (movements.distance[now] - movements.distance[then]) / frames_taken * FRAME_RATE_HZ,
        movements.speed[now],
    )
    is_person, crossing = movements.is_person[now], kind == "crossing"
    return np.select(
        [crossing & is_person.any(axis=0), ~crossing & on_road | (kind == "lane_change")],
        [is_person[1], sideways[0] > sideways[1]],
        pace[0] < pace[1] - _SLOWER_MPS,
    )
