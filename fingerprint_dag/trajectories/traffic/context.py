"""Smoothed motion, and what surrounds each frame: the leader's motion and the local traffic."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.schema import FRAME_RATE_HZ, Recording, RecordingInfo, with_all_columns, with_place
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.trajectories.runs import Floats, Runs, changes
from fingerprint_dag.trajectories.smoothing import smooth
from fingerprint_dag.trajectories.tracks.steps import JUMP_M, odd_steps
from fingerprint_dag.trajectories.tracks.travel import SHORTEST_LOOK_FRAMES, distance_driven, smoothed_motion
from fingerprint_dag.trajectories.traffic.leaders import rows_of_leaders
from fingerprint_dag.trajectories.traffic.traffic import surrounding_traffic

MOVING_MPS = 1.0  # below this, a time gap means nothing
CLOSING_MPS = 0.5  # the jitter of two standing vehicles closes a gap more slowly than this
# A gap may close faster than the follower drives by this much, through noise. Beyond it, no leader is being followed.
CLOSING_MARGIN_MPS = 3.0
ASSUMED_WIDTH_M = 1.8  # a car's, where the source gives none
_RADAR_FRAMES = 7
_OF_A_LEADER = ("leader_id", "spacing_m", "gap_m", "leader_speed_mps")

Columns = Sequence[pl.Series | pl.Expr]


def frame_context(recording: Recording, settings: ObservationSettings) -> pl.DataFrame:
    """The recording's frames, row for row, with smoothed motion in place of the reported, and their context.

    `spell` numbers the stretches of a track behind one leader, or behind none. `gap_m` is bumper to bumper, and null
    where vehicles overlap, which is a tracking fault. `gap_m` and `leader_speed_mps` are given whether the source
    measures them or not. With no position in the source, `position_m` is the distance driven. Events are judged on
    `event_accel_mps2`, which is as sharp as the source allows. `leader_aside_m` is the room across the road between the
    vehicle and its leader: negative where they are in line, and null where that is unknown.
    """
    return pl.concat(context_blocks(recording, settings), rechunk=True)


def context_blocks(recording: Recording, settings: ObservationSettings) -> Iterator[pl.DataFrame]:
    """`frame_context` in blocks of whole vehicles, so that a long recording's is never in memory at once."""
    frames, window = with_all_columns(recording.frames), settings.smoothing_frames
    frames = frames.with_columns(pl.col("traffic_complete").fill_null(recording.info.complete_traffic))
    vehicles, tracks = Runs.of(frames["vehicle_id"]), Runs.of(frames["track"])
    first_rows = pl.DataFrame({"vehicle": vehicles.holding(tracks.starts), "frame": frames["frame"][tracks.starts]})
    leaders = frames.select(leader_id="vehicle_id", leader_length="length_m")[vehicles.starts].with_row_index("leader")
    blocks = vehicles.blocks()
    motion = deque(_motion(frames[block], window, recording.info) for block in blocks)
    if "density_per_km" in frames:  # a restored table brings what was seen of the vehicles that it lacks
        frames, traffic = frames.with_columns(traffic_complete=pl.col("density_per_km").is_not_null()), {}
    else:
        speed = pl.concat([one["speed_mps"] for one in motion])
        traffic = surrounding_traffic(frames, speed, settings.neighbourhood_m)
    for block in blocks:
        rows = with_place(frames[block]).with_columns(
            *motion.popleft(), *_single_precision({name: values[block] for name, values in traffic.items()})
        )
        if any(rows[name].count() for name in _OF_A_LEADER):
            named = rows.select("leader_id", "frame").join(leaders, "leader_id", "left", maintain_order="left")
            length = named["leader_length"].fill_null(settings.assumed_length_m)
            gap = rows["gap_m"].fill_null(rows["spacing_m"] - length)
            if "leader_aside_m" not in rows:
                found = rows_of_leaders(named.cast({"leader": pl.Int32}), first_rows, tracks)
                rows = rows.with_columns(leader_aside_m=_room_aside(frames, block, found))
            spell = _spells(rows, gap, recording.info)
            radar = _radar_closing(frames[block], spell, recording.info)
            ahead = _single_precision(_leader_motion(rows, gap.to_numpy(), spell, window, radar))
        else:
            rows, spell = rows.with_columns(_unknown("leader_aside_m")), rows["track"].rle_id().to_numpy()
            ahead = _unknown("closing_mps", "leader_accel_mps2")
        yield rows.with_columns(
            *_sideways(rows, window, recording.info),
            *ahead,
            position_m=pl.Series(_position(rows, window), nan_to_null=True),
            spell=pl.Series(spell + block.start, dtype=pl.UInt32),
        ).with_columns(
            time_gap_s=pl.when(pl.col("speed_mps") >= MOVING_MPS).then(pl.col("gap_m") / pl.col("speed_mps")),
            leader_speed_mps=pl.col("speed_mps") - pl.col("closing_mps"),
        )


def _room_aside(frames: pl.DataFrame, block: slice, leaders: NDArray[np.int32]) -> pl.Series:
    sides = frames["lateral_m", "width_m"]
    own, ahead = sides[block], sides.select(pl.all().gather(pl.Series(leaders).replace(-1, None)))
    widths = own["width_m"].fill_null(ASSUMED_WIDTH_M) + ahead["width_m"].fill_null(ASSUMED_WIDTH_M)
    return (ahead["lateral_m"] - own["lateral_m"]).abs() - widths / 2


def _single_precision(columns: Mapping[str, NDArray[np.floating]]) -> Columns:
    return [pl.Series(name, values.astype(np.float32), nan_to_null=True) for name, values in columns.items()]


def _unknown(*names: str) -> Columns:
    return [pl.lit(None, pl.Float32).alias(name) for name in names]


def _motion(rows: pl.DataFrame, window: int, info: RecordingInfo) -> pl.DataFrame:
    # A derived speed would win for having been smoothed already. Off a road, a log's position is its integral.
    if info.speed_derived or (info.own_sensors and "latitude" in rows and not rows["lateral_m"].count()):
        rows = rows.with_columns(pl.when(pl.col("position_m").is_null()).then("speed_mps"))
    position, measured, track = (rows[name].to_numpy() for name in ("position_m", "speed_mps", "track"))
    speed, accel = smoothed_motion(position, measured, track, window)
    accel = sharp = accel * _looked_at(track)
    if info.own_sensors:
        sharp = rows["accel_mps2"].to_numpy()
        accel = np.where(np.isnan(sharp), np.nan, accel)
    return pl.DataFrame(_single_precision({"speed_mps": speed, "accel_mps2": accel, "event_accel_mps2": sharp}))


def _looked_at(run: NDArray[np.integer]) -> Floats:
    """1 in the runs that are long enough to show a change of speed, and NaN in the others."""
    runs = Runs.starting(changes(run))
    return runs.spread(np.where(runs.lengths >= SHORTEST_LOOK_FRAMES, 1, np.nan))


def _position(rows: pl.DataFrame, window: int) -> Floats:
    position, track = rows["position_m"].to_numpy(), rows["track"].to_numpy()
    smoothed = smooth(position, track, window)
    smoothed = np.where(np.isnan(smoothed), position, smoothed)
    if not rows["position_m"].has_nulls():
        return smoothed
    driven = distance_driven(rows["speed_mps"].to_numpy(), Runs.starting(changes(track)))
    vehicles = Runs.of(rows["vehicle_id"])
    unplaced = vehicles.spread(vehicles.count(~np.isnan(position)) == 0)
    return np.where(unplaced, driven - vehicles.spread(driven[vehicles.starts]), smoothed)


def _sideways(rows: pl.DataFrame, window: int, info: RecordingInfo) -> Columns:
    if not rows["lateral_m"].count():
        return _unknown("lateral_speed_mps")
    lateral, starts = rows["lateral_m"].to_numpy(), changes(rows["track"].to_numpy())
    starts[_jumps(lateral, rows, starts, info)] = True
    stretch = starts.cumsum()
    place, step = (smooth(lateral, stretch, window, derivative) for derivative in (0, 1))
    return _single_precision({"lateral_m": place, "lateral_speed_mps": step * FRAME_RATE_HZ})


def _spells(rows: pl.DataFrame, gap: pl.Series, info: RecordingInfo) -> NDArray[np.intp]:
    leader = rows["leader_id"]
    starts = changes(rows["track"].to_numpy()) | changes(gap.is_null().to_numpy())
    starts |= (leader != leader.shift()).fill_null(False).to_numpy()
    jumps = _jumps(gap.to_numpy(), rows, starts, info)
    # Behind a named leader whose speed is measured, a jump is only noise in the gap, which smoothing deals with.
    is_noise = (leader[jumps].is_not_null() & rows["leader_speed_mps"][jumps].is_not_null()).to_numpy()
    starts[jumps[~is_noise]] = True
    return starts.cumsum() - 1


def _jumps(values: NDArray, rows: pl.DataFrame, starts: NDArray[np.bool_], info: RecordingInfo) -> NDArray[np.intp]:
    """What counts as a jump depends on the noise, which is each log's own, or each recording's."""
    frame, found = rows["frame"].to_numpy(), [np.empty(0, np.intp)]
    if np.isnan(values).all():
        return found[0]
    source = pl.col("vehicle_id") if info.own_sensors else info.of_vehicle("name", pl.String)
    sources = Runs.of(rows.with_columns(source=source.rle_id())["source"])
    for own in map(slice, sources.starts, sources.ends + 1):
        found.append(own.start + odd_steps(values[own], frame[own], Runs.starting(starts[own]), JUMP_M).rows)
    return np.concatenate(found)


def _radar_closing(frames: pl.DataFrame, spell: NDArray[np.intp], info: RecordingInfo) -> Floats | None:
    """A vehicle's own radar measures the closing speed directly, so it needs little smoothing and no long look."""
    if not info.own_sensors or not frames["leader_speed_mps"].count():
        return None
    return smooth((frames["speed_mps"] - frames["leader_speed_mps"]).to_numpy(), spell, _RADAR_FRAMES)


def _leader_motion(
    rows: pl.DataFrame, gap: NDArray, spell: NDArray[np.intp], window: int, radar: Floats | None
) -> dict[str, Floats]:
    """Unless the leader's speed is measured, it comes from the gap, so the leader need not be in the files."""
    speed, accel, leader_speed = (rows[name].to_numpy() for name in ("speed_mps", "accel_mps2", "leader_speed_mps"))
    seen = _looked_at(spell)
    closing = -smooth(gap, spell, window, 1) * FRAME_RATE_HZ * seen
    leader_accel = accel + smooth(gap, spell, window, 2) * FRAME_RATE_HZ**2 * seen
    impossible = closing > speed + CLOSING_MARGIN_MPS
    smoothed = np.where(np.isnan(closing), gap, smooth(gap, spell, window))
    if rows["leader_speed_mps"].null_count() < rows.height:
        unplaced = np.full(rows.height, np.nan)
        measured_speed, measured_accel = smoothed_motion(unplaced, leader_speed, spell, window) * seen
        closing = np.where(np.isnan(measured_speed), closing, speed - measured_speed)
        leader_accel = np.where(np.isnan(measured_accel), leader_accel, measured_accel)
    if radar is not None:
        closing = np.where(np.isnan(radar), closing, radar)
    spells = Runs.starting(changes(spell))
    # One or two frames between two jumps are a bad cell.
    believed = np.where(impossible | spells.spread(spells.lengths < 3), np.nan, 1)
    return {
        "gap_m": np.where((smoothed > 0) & (gap > 0), smoothed, np.nan) * believed,
        "closing_mps": np.where(closing > speed, speed, closing) * believed,
        "leader_accel_mps2": leader_accel * believed,
    }
