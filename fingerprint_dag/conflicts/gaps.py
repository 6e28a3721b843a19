"""Gap acceptance: the gaps in other traffic that a driver who gives way lets pass, and the one that they take."""

import numpy as np
import polars as pl

from fingerprint_dag.conflicts.boxes import Rows, share_a_spot
from fingerprint_dag.conflicts.movements import OTHER_WAY, Movements
from fingerprint_dag.conflicts.search import LOOK_M, Search
from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.trajectories.runs import Runs, changes

# One row is a passage of a junction. `frame` is the one in which the driver sets off.
PASSAGES = pl.Schema(
    {
        "vehicle_id": pl.String(),
        "frame": pl.Int32(),
        "turn_deg": pl.Float32(),  # positive from +x towards +y
        "rejected_s": pl.Float32(),  # the longest; null where the first was taken
        "accepted_s": pl.Float32(),
    }
)
_WAITING_MPS = 2.0  # a driver who creeps up to the line no faster than this is waiting
_YIELDING_MPS = 8.0  # a driver who never goes slower than this is not looking for a gap
_SLOWEST_OF_S = 6
_QUEUE_M = 8.0  # behind a standing vehicle this near, a driver waits for it and not for a gap
_JUNCTION_M = 20.0  # from the line to the far side of the road
_REMEMBERED_S = 60  # of a longer wait, only the end counts
_LONGEST_GAP_S = 20  # with nobody coming for longer, as when a signal holds them, there was no gap to judge


def find_passages(search: Search) -> pl.DataFrame:
    """PASSAGES of studied drivers. The first gap runs from their arrival, and each other from a passing vehicle."""
    movements = search.movements
    arrival, launch = _waits(movements)
    if not len(launch):
        return PASSAGES.to_frame()
    heading = movements.boxes.heading
    waits = (
        movements.frames["vehicle_id", "frame"][launch]
        .with_row_index("wait")
        .with_columns(
            arrival=np.maximum(movements.frame[arrival], movements.frame[launch] - _REMEMBERED_S * FRAME_RATE_HZ),
            turn_deg=np.angle(heading[movements.rows_after(launch, _JUNCTION_M)] / heading[launch], deg=True),
        )
    )
    passed, first = pl.col("passed"), pl.col("first")
    marks = pl.col("arrival").head(1).append(passed.filter(first & (passed > pl.col("arrival"))).sort())
    return (
        waits.join(_passings(search, arrival, launch), "wait", maintain_order="left")
        .group_by("wait", maintain_order=True)
        .agg(
            pl.col("vehicle_id", "frame", "turn_deg").first(),
            rejected_s=marks.diff().max() / FRAME_RATE_HZ,
            accepted_s=(passed.filter(~first & pl.col("has_priority")).min() - marks.max()) / FRAME_RATE_HZ,
        )
        .filter(pl.col("accepted_s").is_between(0, _LONGEST_GAP_S, closed="right"))
        .drop("wait")
        .cast(PASSAGES)
    )


def _waits(movements: Movements) -> tuple[Rows, Rows]:
    """The first and last rows in which a driver stands or is at their slowest, and then goes on off the main road."""
    frames, speed = movements.frames, movements.speed
    off_road = frames["lateral_m"].is_null().to_numpy()
    if not off_road.any():
        return np.empty(0, np.intp), np.empty(0, np.intp)
    slowest = pl.Series(speed).rolling_min(_SLOWEST_OF_S * FRAME_RATE_HZ, center=True, min_samples=1).to_numpy()
    queuing = ((frames["gap_m"] < _QUEUE_M) & (frames["leader_speed_mps"] < _WAITING_MPS)).fill_null(False)
    waiting = (speed <= slowest.clip(_WAITING_MPS, _YIELDING_MPS)) & (frames["studied"] & ~queuing).to_numpy()
    runs = Runs.starting(changes(waiting) | changes(movements.tracks.numbers()))
    arrival, launch = runs.starts[waiting[runs.starts]], runs.ends[waiting[runs.starts]]
    beyond = movements.rows_after(launch, _JUNCTION_M)
    goes_on = np.append(arrival[1:], len(waiting)) > movements.rows_after(launch, _JUNCTION_M / 2)
    wanted = goes_on & (beyond < movements.ends(launch)[1]) & (off_road[launch] | off_road[beyond])
    return arrival[wanted], launch[wanted]


def _passings(search: Search, arrival: Rows, launch: Rows) -> pl.DataFrame:
    """For each `wait`, the frame in which each vehicle from another road `passed`, and whether it was `first`.

    One that kept clearly faster than the driver `has_priority`. Any other may itself have given way.
    """
    movements, seconds, boxes = search.movements, search.movements.seconds, search.movements.boxes
    start, stop = seconds.holding(launch), seconds.holding(movements.rows_after(launch, _JUNCTION_M))
    asked = np.unique(np.concatenate(list(map(np.arange, start, stop + 1))))
    wait_of = np.searchsorted(start, np.arange(len(seconds)), "right") - 1
    since = movements.frame[arrival][wait_of] // FRAME_RATE_HZ - 1
    own, other = search.shared_ground(asked, range(-_REMEMBERED_S - _LONGEST_GAP_S, _LONGEST_GAP_S + 1), since)
    wait, own = wait_of[own], seconds.ends[own]
    other = movements.abreast(seconds.ends[other], boxes.centre[own])
    own = movements.abreast(own, boxes.centre[other])
    then = (other - (movements.frame[other] - movements.frame[launch[wait]])).clip(*movements.ends(other))
    met = pl.DataFrame(
        {
            "wait": wait.astype(np.uint32),
            "vehicle": movements.vehicle[other],
            "passed": movements.frame[other],
            "first": movements.frame[other] < movements.frame[own],
            "has_priority": movements.speed[[then, other]].min(axis=0) > movements.speed[launch[wait]] + _WAITING_MPS,
        }
    )
    from_other_road = movements.angle(*movements.together(other, own, -LOOK_M)) > OTHER_WAY
    met = met.filter(from_other_road & share_a_spot(boxes[own], boxes[other], 1 / FRAME_RATE_HZ))
    return met.sort("passed", maintain_order=True).unique(["wait", "vehicle"], keep="first")
