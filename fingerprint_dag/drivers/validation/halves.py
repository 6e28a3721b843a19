"""Score the two halves of each track apart, each from its own frames alone."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.spatial import KDTree

from fingerprint_dag.drivers.observation.observe import Observations, mark_frames, observe_marked
from fingerprint_dag.drivers.reference import idm
from fingerprint_dag.drivers.reference.scores import Reference
from fingerprint_dag.fingerprints.adaptation import pair_halves
from fingerprint_dag.fingerprints.encoding import encode_windows
from fingerprint_dag.schema import FRAME_RATE_HZ, Recording
from fingerprint_dag.settings.observation import ObservationSettings

SHORTEST_TRACK_S = 30
IMPOSTOR_SPEED_MPS = 1.0
IMPOSTOR_TIME_S = 60


def split_tracks(recording: Recording, vehicle_ids: Sequence[str]) -> tuple[Recording, Recording]:
    """Two recordings, which study the first and the second half of these vehicles' frames.

    A track breaks at the middle, so that no smoothing crosses it. The other half stays as surrounding traffic.
    """
    chosen = pl.col("studied") & pl.col("vehicle_id").is_in(list(vehicle_ids))
    late = (chosen.cum_sum() > chosen.sum() // 2).over("vehicle_id")
    frames = recording.frames.with_columns(studied=chosen, late=chosen & late).with_columns(
        track=(pl.col("track").cast(pl.Int64) * 2 + pl.col("late")).rle_id()
    )
    first, second = (
        Recording(recording.info, frames.with_columns(pl.col("studied") & (pl.col("late") == half)).drop("late"))
        for half in (False, True)
    )
    return first, second


def score_halves(
    chosen: pl.DataFrame, episodes: pl.DataFrame, reference: Reference, settings: ObservationSettings, whole: Recording
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Row for row, the halves of those `chosen` vehicles that are in this recording: score, traits and circumstances.

    The second table also has `driver`, `leader_changed`, both halves' learnt fingerprints, and the gap errors of the
    first half's and the pooled IDM.
    """
    here = (pl.col("site") == whole.info.site) & pl.col("recording").is_in([each.name for each in whole.info.members])
    chosen, episodes = chosen.filter(here), episodes.filter(here)
    halves = split_tracks(whole, chosen["vehicle_id"].to_list())
    marked = mark_frames(halves[0], settings)  # the two differ only in who is studied
    early, late = (observe_marked(marked.with_columns(half.frames["studied"]), half.info, settings) for half in halves)
    first, second = (reference.score(half).hstack(_circumstances(half)) for half in (early, late))
    pooled = np.array(reference.pooled_idm)
    own = idm.fit_drivers(idm.Episodes.of(early.samples), first.height, pooled).parameters
    held_out = idm.Episodes.of(late.samples)
    errors = np.array([idm.gap_errors(held_out, values) for values in (own, np.tile(pooled, (first.height, 1)))])
    errors[:, np.isnan(errors).any(axis=0)] = np.nan  # the two are compared over the same drivers
    learnt = pair_halves(*(encode_windows(half, settings) for half in halves)).drop("site", "recording")
    drivers = chosen.select("vehicle_id", "driver").join(learnt, on="vehicle_id", how="left")
    return first, second.join(drivers, on="vehicle_id", how="left", maintain_order="left").with_columns(
        own_idm_m=pl.Series(errors[0], nan_to_null=True),
        pooled_idm_m=pl.Series(errors[1], nan_to_null=True),
        leader_changed=_leader_changed(first, second, episodes),
    )


def impostor_pairs(second: pl.DataFrame) -> NDArray[np.intp]:
    """Rows (driver, impostor) of second halves that were driven at the same speed, time and, where known, lane."""
    points = second.select(
        pl.col("mean_speed_mps").fill_null(0) / IMPOSTOR_SPEED_MPS,
        pl.col("first_frame") / (IMPOSTOR_TIME_S * FRAME_RATE_HZ),
        pl.struct("site", "recording", "direction").rank("dense") * 2.0,
    )
    pairs = KDTree(points.to_numpy()).query_pairs(1, p=np.inf, output_type="ndarray")
    lanes = second["lane"].cast(pl.Float64).to_numpy()[pairs]
    pairs = pairs[(lanes[:, 0] == lanes[:, 1]) | np.isnan(lanes).any(axis=1)]
    return np.concatenate([pairs, pairs[:, ::-1]])


def _circumstances(half: Observations) -> pl.DataFrame:
    places = half.samples.group_by("vehicle", maintain_order=True).agg(
        pl.col("direction").first(), pl.col("lane").drop_nulls().mode().min(), pl.col("density_per_km").mean()
    )
    kept = half.vehicles.select("first_frame", "last_frame", "mean_speed_mps", "traffic_speed_mps")
    return kept.hstack(places.drop("vehicle"))


def _leader_changed(first: pl.DataFrame, second: pl.DataFrame, episodes: pl.DataFrame) -> pl.Series:
    """Whether the leader followed longest differs between the halves. Without ids, each episode has a new leader."""
    leaders = episodes.select(
        "vehicle_id", "start_frame", "end_frame", leader=pl.coalesce("leader_id", pl.format("@{}", "start_frame"))
    )
    overlap = pl.min_horizontal("end_frame", "last_frame") - pl.max_horizontal("start_frame", "first_frame")
    early, late = (
        half.join(leaders, on="vehicle_id", how="left", maintain_order="left_right")
        .group_by("vehicle_id", maintain_order=True)
        .agg(pl.col("leader").filter((overlap == overlap.max()) & (overlap > 0)).first())["leader"]
        for half in (first, second)
    )
    return early != late
