"""The trips that a reference is fitted to, where logs are too many to hold at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
import xxhash

from fingerprint_dag.drivers.observation.observe import Observations

MOST_FITTED_S = 250 * 3600  # about 2 million samples
TRIPS_AT_ONCE = 4  # of one person, which is enough to tell their level from a trip's


def fitted_sample(
    load: Callable[[int], Observations], vehicles: Sequence[pl.DataFrame], are_logs: Sequence[bool]
) -> list[Observations]:
    """All traffic, and logs up to MOST_FITTED_S: a few trips of each person, and then a few more, in a random order.

    `load` gives the observations whose `vehicles` are at that index.
    """
    trips = pl.concat(
        own.select("driver", "duration_s", name=pl.concat_str("recording", "vehicle_id"), table=index, is_log=is_log)
        for index, (own, is_log) in enumerate(zip(vehicles, are_logs, strict=True))
    ).with_columns(person=pl.coalesce("driver", "name"))
    # By digests, so that a new trip changes little of the sample.
    trips = trips.with_columns(_digests(trips[column]) for column in ("name", "person")).with_row_index()
    turn = (pl.col("name").rank("ordinal").over("person") - 1) // TRIPS_AT_ONCE
    seconds = pl.col("duration_s") * pl.col("is_log")
    wanted = ~pl.col("is_log") | (seconds.cum_sum() - seconds < MOST_FITTED_S)
    chosen = trips.sort(turn, "person", "name").with_columns(wanted=wanted).sort("index")
    tables = chosen.group_by("table", maintain_order=True).agg("wanted")
    return [_only(load(index), np.array(own)) for index, own in tables.rows() if any(own)]


def _digests(names: pl.Series) -> pl.Series:
    return pl.Series(names.name, [xxhash.xxh64_intdigest(name.encode()) for name in names], pl.UInt64)


def _only(one: Observations, wanted: np.ndarray) -> Observations:
    if wanted.all():
        return one
    samples = one.samples.filter(wanted[one.samples["vehicle"]]).with_columns(pl.col("vehicle").rle_id())
    return replace(one, vehicles=one.vehicles.filter(wanted), samples=samples)
