"""From a source's own samples to unbroken tracks at 10 Hz. Short pauses and drop-outs are interpolated."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.schema import FRAME_RATE_HZ
from fingerprint_dag.sources.parts import BadContentError
from fingerprint_dag.trajectories.quality import QualityReport
from fingerprint_dag.trajectories.runs import Rows, Runs, changes, take
from fingerprint_dag.trajectories.tracks.sampling import LONGEST_BRIDGE_S, Sampling
from fingerprint_dag.trajectories.tracks.steps import JUMP_M, odd_steps

# In frames. Times written to the millisecond lie this close to the frame they mean.
_ON_TIME = 0.011
_OF_MOTION = ("position_m", "lateral_m", "x_m", "y_m", "latitude", "longitude", "speed_mps", "accel_mps2")
_DISTANCES = ("spacing_m", "gap_m")
_OF_THE_LEADER = (*_DISTANCES, "time_headway_s", "leader_speed_mps")


@dataclass(frozen=True)
class _Frames:
    """The frames to be made, and where each lies among the rows."""

    number: NDArray[np.integer]
    tracks: Runs
    nearest: NDArray[np.uint32]
    between: Rows  # the frames that lie between two rows
    before: NDArray[np.integer]  # for each of those, the earlier row
    weight: NDArray[np.float64]  # and its share of the way to the later one


def resample(rows: pl.DataFrame, sampling: Sampling, quality: QualityReport) -> pl.DataFrame:
    """The rows with `frame` in tenths of a second, and with `track`."""
    starts = sampling.starts(rows) | (changes(rows["leg"].to_numpy()) if "leg" in rows else False)
    spans, tick, ticks_a_frame = Runs.starting(starts), rows["frame"].to_numpy(), 1 / (sampling.tick_s * FRAME_RATE_HZ)
    if sampling.step == ticks_a_frame and (ticks_a_frame == 1 or not (tick % ticks_a_frame).any()):
        frames = _bridged(tick if ticks_a_frame == 1 else tick // round(ticks_a_frame), starts, spans)
    else:
        frames = _regridded(tick / ticks_a_frame, spans, min(_ON_TIME, sampling.step / ticks_a_frame / 3))
    pauses = tick[frames.before + 1] - tick[frames.before]
    resampled = abs(sampling.step / ticks_a_frame - 1) > 0.05
    note = f"Resampled from {1 / sampling.step_s:.3g} Hz to 10 Hz." if resampled else None
    quality.add("dropped_by_resampling", rows.height - len(frames.number), note)
    quality.add("frames_bridged", np.count_nonzero(pauses > 1.5 * sampling.step))

    if "changes_lane" in rows:  # a flag on one row would be skipped or repeated, and a count is not
        rows = rows.with_columns(pl.col("changes_lane").fill_null(False).cum_sum())
    values = _interpolated(rows, frames, spans, sampling)
    if len(frames.between) or len(frames.number) < rows.height:
        rows.drop_in_place("frame")
        rows = take(rows, pl.Series(frames.nearest))
    for name, value in values.items():
        rows = rows.with_columns(rows.drop_in_place(name).scatter(frames.between, value))
    if "changes_lane" in rows:
        rows = rows.with_columns(pl.col("changes_lane") > pl.col("changes_lane").shift(fill_value=0))
    rows = rows.with_columns(frame=frames.number.astype(np.int32, copy=False), track=frames.tracks.numbers())
    return _filled(rows.drop("leg", strict=False), quality)


def _bridged(frame: NDArray[np.integer], starts: NDArray[np.bool_], spans: Runs) -> _Frames:
    """For rows that lie on frames already, of which a few are missing."""
    resumed = np.flatnonzero((frame[1:] > frame[:-1] + 1) & ~starts[1:]) + 1
    missing = (frame[resumed] - frame[resumed - 1] - 1).astype(np.intp)
    pauses = Runs(missing.cumsum() - missing, missing)
    after = pauses.spread(resumed)
    count = np.arange(len(after)) - pauses.spread(pauses.starts) + 1
    weight = count / pauses.spread(missing + 1)
    lengths = (frame[spans.ends] - frame[spans.starts] + 1).astype(np.intp)
    return _Frames(
        number=np.insert(frame, after, frame[after - 1] + count),
        tracks=Runs(lengths.cumsum() - lengths, lengths),
        nearest=np.insert(np.arange(len(frame), dtype=np.uint32), after, after - (weight < 0.5)),
        between=after + np.arange(len(after)),
        before=after - 1,
        weight=weight,
    )


def _regridded(time: NDArray[np.float64], spans: Runs, on_time: float) -> _Frames:
    """For rows at any times, in frames."""
    first, last = np.ceil(time[spans.starts] - on_time), np.floor(time[spans.ends] + on_time)
    counts = (last - first + 1).astype(np.intp)
    if not counts.any():
        raise BadContentError("no vehicle is seen for a tenth of a second. Check the rate and the unit of time.")
    tracks = Runs(counts.cumsum() - counts, counts)
    frame = np.arange(counts.sum()) + tracks.spread(first - tracks.starts)
    # With the spans laid end to end, one interpolation finds every frame's place among the rows.
    shift = np.cumsum(counts + 4) - last
    place = np.interp(frame + tracks.spread(shift), time + spans.spread(shift), np.arange(len(time)))
    place = np.clip(place, tracks.spread(spans.starts), tracks.spread(spans.ends)).round(3)
    between = np.flatnonzero(place % 1)
    return _Frames(
        number=frame.astype(np.int32),
        tracks=Runs(tracks.starts[counts > 0], counts[counts > 0]),
        nearest=(place + 0.5).astype(np.uint32),
        between=between,
        before=place[between].astype(np.uint32),
        weight=place[between] % 1,
    )


def _interpolated(rows: pl.DataFrame, frames: _Frames, spans: Runs, sampling: Sampling) -> dict[str, pl.Series]:
    """For the frames between two rows, each quantity's value. Between two leaders, the nearest row's serves."""
    if not len(frames.between):
        return {}
    before, after, weight = rows[frames.before], rows[frames.before + 1], pl.Series(frames.weight)
    nearest, one_leader = rows[frames.nearest[frames.between]], _one_leader(before, after)
    if sampling.step_s > 1.5 / FRAME_RATE_HZ:  # spread over several frames, a new leader would look like closing in
        for name in {*_DISTANCES} & {*rows.columns}:
            odd = odd_steps(rows[name].to_numpy(), rows["frame"].to_numpy(), spans, sampling.tolerance(JUMP_M))
            one_leader &= pl.Series(~np.isin(frames.before + 1, odd.rows))
    values = {}
    for name in {*_OF_MOTION, *_OF_THE_LEADER, "edge_position_m"} & {*rows.columns}:
        low, high = before[name], after[name]
        values[name] = (low + weight * (high - low)).cast(low.dtype)
        if name in _OF_THE_LEADER:
            is_smooth = _alike(low, high) if name == "time_headway_s" else (low >= 0) & (high >= 0)
            values[name] = values[name].zip_with((one_leader & is_smooth).fill_null(False), nearest[name])
    if {"edge", "edge_position_m", "speed_mps"} <= {*rows.columns}:  # across two edges, it goes on from the nearest row
        seconds = (weight - (weight >= 0.5)) * (after["frame"] - before["frame"]) * sampling.tick_s
        onward = nearest["edge_position_m"] + nearest["speed_mps"] * seconds
        values["edge_position_m"] = values["edge_position_m"].zip_with(before["edge"].eq_missing(after["edge"]), onward)
    return values


def _alike(low: pl.Series, high: pl.Series) -> pl.Series:
    return (high < 2 * low) & (low < 2 * high)


def _one_leader(before: pl.DataFrame, after: pl.DataFrame) -> pl.Series:
    """Whether two nearby rows of a vehicle can have the same leader."""
    same = pl.repeat(True, before.height, eager=True)
    if "leader" in before:
        same = before["leader"].eq_missing(after["leader"])
    for name in {*_DISTANCES} & {*before.columns}:
        same &= _alike(before[name], after[name]).fill_null(True)
    return same


def _filled(rows: pl.DataFrame, quality: QualityReport) -> pl.DataFrame:
    """With each short drop-out of one sensor interpolated."""
    names = (*_OF_MOTION, *_DISTANCES, "leader_speed_mps")
    track, filled = rows["track"].to_numpy(), 0
    for name in [name for name in names if name in rows and rows[name].has_nulls()]:
        blank = rows[name].is_null().to_numpy()
        runs = Runs.starting(changes(blank))
        inside = (runs.starts > 0) & (runs.ends < rows.height - 1)
        short = blank[runs.starts] & inside & (runs.lengths <= LONGEST_BRIDGE_S * FRAME_RATE_HZ)
        before, after = runs.starts[short] - 1, runs.ends[short] + 1
        wanted = track[before] == track[after]
        if name in _OF_THE_LEADER:
            wanted &= _one_leader(rows[before], rows[after]).to_numpy()
        short[short] = wanted
        if short.any():
            rows = rows.with_columns(rows[name].interpolate().zip_with(pl.Series(runs.spread(short)), rows[name]))
            filled += runs.lengths[short].sum()
    quality.add("cells_bridged", filled)
    return rows
