"""Where and when the rows hold every vehicle on the road."""

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fingerprint_dag.settings.cleaning import CleaningSettings
from fingerprint_dag.sources.report import Conventions
from fingerprint_dag.trajectories.quality import QualityReport
from fingerprint_dag.trajectories.runs import Runs
from fingerprint_dag.trajectories.traffic.leaders import rows_of_leaders

# About this many rows are asked, and more in a long recording, so that each cell has some.
_SAMPLE_ROWS = 30_000
_WIDEST_SAMPLE_STEP = 37
# A derived leader is wrong about as often as a vehicle is missing, and even whole files lack a few at their edges.
_COMPLETE_SHARE = 0.9
_CELL_FRAMES = 100
_CELL_LENGTH_M = 200
_CELL = ["direction", "period", "stretch"]
# A cell overrules the recording's verdict on this many frames of evidence, if these shares of them speak for it.
_CELL_EVIDENCE_FRAMES = 500
_COMPLETE_CELL_SHARE = 0.8
_SUBSET_CELL_SHARE = 0.5
_SPACING_TOLERANCE_M = 0.5  # for rounding
_LENGTHS_M = (2, 20)  # from a motorcycle to a lorry with a trailer
# NGSIM skips ids: the start of US-101 uses 64% of those in its range.
_COMPLETE_ID_SHARE = 0.45
_NEARBY_IDS = 40
_FEWEST_IDS = 5
_FEWEST_IN_SERIES = 10  # a few ids may have been numbered by hand
_NUMBERED = r"^(?<series>.*?)(?<number>\d{1,15})$"


def with_completeness(
    rows: pl.DataFrame,
    tracks: Runs,
    names: pl.Series,
    conventions: Conventions,
    settings: CleaningSettings,
    quality: QualityReport,
) -> tuple[pl.DataFrame, bool]:
    """With `complete`, and whether that holds for the recording as a whole."""
    every = min(rows.height // _SAMPLE_ROWS + 1, _WIDEST_SAMPLE_STEP)
    sample = rows[np.arange(0, rows.height, every)]
    present = _leaders_present(rows, sample, tracks)
    if present.count():
        quality.add("leaders_present_share", present.sum() / present.count())
    vehicles = rows["vehicle"].gather(tracks.starts).unique(maintain_order=True)
    if "position_m" not in rows and "edge_position_m" not in rows:
        return rows.with_columns(complete=False), False
    if settings.traffic != "auto" or conventions.whole_traffic is not None or len(vehicles) < 2:
        whole = bool(conventions.whole_traffic) if settings.traffic == "auto" else settings.traffic == "complete"
        quality.add("traffic_subset", not whole)
        return rows.with_columns(complete=whole), whole
    evidence = present.fill_null(_someone_at_spacing(rows, sample, present.is_null()))
    by_numbers = None if evidence.count() else conventions.numbering
    if conventions.sampled or (by_numbers == "every" and _skips_numbers(rows, tracks, names)):
        whole, exceptions = False, pl.DataFrame()  # a sample is drawn evenly, so no cell is an exception
    else:
        if by_numbers == "most":
            dense = _among_dense_ids(names.gather(vehicles).cast(pl.Int64, strict=False))
            evidence = sample["vehicle"].replace_strict(vehicles, dense, return_dtype=pl.Boolean)
        whole = evidence.sum() >= _COMPLETE_SHARE * evidence.count()
        exceptions = _exceptions(sample, evidence, whole, every) if (evidence != whole).any() else pl.DataFrame()
    where = "are" if exceptions.is_empty() else "are, at some times and places,"
    note = f"Some vehicles {where} missing from the files. No leaders or speed of the traffic are derived there."
    quality.add("traffic_subset", not whole or exceptions.height > 0, note)
    if exceptions.is_empty():
        return rows.with_columns(complete=whole), whole
    excepted = rows.select(
        _cell_keys(*_cells(rows)).is_in(exceptions.select(_cell_keys(*map(pl.col, _CELL)))[:, 0].implode())
    )
    return rows.with_columns(complete=excepted.to_series() != whole), whole


def _leaders_present(rows: pl.DataFrame, sample: pl.DataFrame, tracks: Runs) -> pl.Series:
    """For each sampled row that names a leader, whether that leader is in the data at the time."""
    if "leader" not in rows:
        return pl.repeat(None, sample.height, dtype=pl.Boolean, eager=True)
    is_present = pl.Series(rows_of_leaders(sample, rows[tracks.starts], tracks) >= 0)
    return is_present.set((sample["leader"] < 0).fill_null(True), None)


def _someone_at_spacing(rows: pl.DataFrame, sample: pl.DataFrame, asked: pl.Series) -> pl.Series:
    """For each asked row with a reported spacing or gap, whether some vehicle is that far ahead."""
    name = next((name for name in ("spacing_m", "gap_m") if name in rows and "position_m" in rows), None)
    if name is None or not (asked := asked & (sample[name] > 0).fill_null(False)).any():
        return pl.repeat(None, sample.height, dtype=pl.Boolean, eager=True)
    low, high = (-_SPACING_TOLERANCE_M, _SPACING_TOLERANCE_M) if name == "spacing_m" else _LENGTHS_M
    group = ["frame", "direction", *(["lane"] if "lane" in rows and not rows["lane"].has_nulls() else [])]
    others = rows.select(*group, place=pl.col("position_m").cast(pl.Float64)).drop_nulls().sort("place")
    wanted = sample.select(*group, place=pl.col("position_m").cast(pl.Float64) + pl.col(name) + low).with_row_index()
    found = (
        wanted.filter(asked)
        .drop_nulls()
        .sort("place")
        .join_asof(
            others.with_columns(there=True),
            on="place",
            by=group,
            strategy="forward",
            tolerance=high - low,
            check_sortedness=False,
        )
    )
    unknown = pl.repeat(None, sample.height, dtype=pl.Boolean, eager=True)
    return unknown.scatter(found["index"], found["there"].fill_null(False))


def _skips_numbers(rows: pl.DataFrame, tracks: Runs, names: pl.Series) -> bool:
    """Whether too many ids such as `flow.7` lack their predecessor. In a sample, the share drawn have theirs."""
    ids = names.gather(rows["vehicle"].gather(tracks.starts)).str.extract_groups(_NUMBERED).struct.unnest()
    entries = (
        ids.with_columns(pl.col("number").cast(pl.Int64), rows["frame"].gather(tracks.starts))
        .group_by("series", "number")
        .agg(pl.col("frame").min())
        .sort("series", "number")
        .with_columns(follows=pl.col("number").diff().over("series") == 1)
    )
    # The predecessors of those that are there from the start may have left before it.
    follows = entries.filter(pl.col("frame") > pl.col("frame").min())["follows"]
    return follows.count() >= _FEWEST_IN_SERIES and follows.sum() < _COMPLETE_SHARE * follows.count()


def _among_dense_ids(ids: pl.Series) -> pl.Series:
    """For each id, whether most of the numbers around it are in use. NGSIM numbers vehicles as they enter."""
    used = ids.drop_nulls().unique().sort().to_numpy()
    if len(used) < _FEWEST_IDS:
        return pl.repeat(True, len(ids), eager=True)
    steps: NDArray[np.integer] = sliding_window_view(np.diff(used), min(_NEARBY_IDS, len(used) - 1))
    # The largest step is left out, so that one odd id proves nothing. With no step of 1, only every nth is there.
    mean_step = (steps.sum(axis=1) - steps.max(axis=1)) / (steps.shape[1] - 1)
    dense = (mean_step * _COMPLETE_ID_SHARE <= 1) & (steps.min(axis=1) == 1)
    place = np.minimum(np.searchsorted(used, ids.fill_null(0).to_numpy()), len(used) - 1)
    below, around, above = (
        dense[np.clip(place - back, 0, len(dense) - 1)] for back in (_NEARBY_IDS, _NEARBY_IDS // 2, 0)
    )
    # Where dense ids end, the last of them have such company on one side only.
    has_neighbour = np.isin(used[place] - 1, used) | np.isin(used[place] + 1, used)
    return pl.Series(around | ((below | above) & has_neighbour))


def _cells(rows: pl.DataFrame) -> list[pl.Expr]:
    position = pl.col("position_m") if "position_m" in rows else pl.lit(0.0)
    position = pl.when("on_road").then(position) if "on_road" in rows else position
    return [
        pl.col("direction").cast(pl.Int64),
        (pl.col("frame") // _CELL_FRAMES).cast(pl.Int64).alias("period"),
        (position // _CELL_LENGTH_M).cast(pl.Int16, strict=False).fill_null(0).cast(pl.Int64).alias("stretch"),
    ]


def _cell_keys(direction: pl.Expr, period: pl.Expr, stretch: pl.Expr) -> pl.Expr:
    return (period * (1 << 18) + stretch) * 4 + direction


def _exceptions(sample: pl.DataFrame, evidence: pl.Series, whole: bool, every: int) -> pl.DataFrame:
    """The cells of time and road whose evidence, alone or with their neighbours', overrules the verdict `whole`."""
    cells = (
        sample.select(*_cells(sample), evidence=evidence)
        .group_by(_CELL)
        .agg(good=pl.col("evidence").sum() * every, seen=pl.col("evidence").count() * every)
    )
    shifts = [(period, stretch) for period in (-1, 0, 1) for stretch in (-1, 0, 1)]
    shifted = (cells.with_columns(pl.col("period") + later, pl.col("stretch") + further) for later, further in shifts)
    cells = cells.join(pl.concat(shifted).group_by(_CELL).sum(), _CELL, suffix="_around")

    def overrules(suffix: str) -> pl.Expr:
        good, seen = pl.col(f"good{suffix}"), pl.col(f"seen{suffix}")
        speaks = good < _SUBSET_CELL_SHARE * seen if whole else good >= _COMPLETE_CELL_SHARE * seen
        return speaks & (seen >= _CELL_EVIDENCE_FRAMES)

    too_thin = pl.col("seen") < _CELL_EVIDENCE_FRAMES
    return cells.filter(overrules("") | (too_thin & overrules("_around")))
