"""What the models of a rating are given about each vehicle."""

from collections.abc import Sequence
from statistics import NormalDist

import polars as pl
import polars.selectors as cs

from fingerprint_dag.behaviour.features import features_of
from fingerprint_dag.behaviour.measure import Features
from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES
from fingerprint_dag.schema import VEHICLE_KEY

# An input's name is that of its block, a colon, and its own.
BLOCKS = ("score", "features", "traits", "fingerprint")
# These would let a model learn which vehicles, or which hours, were rated how.
NOT_DRIVING = ("vehicle_length", "vehicle_width", "time_of_day")


def rating_inputs(
    drivers: pl.DataFrame, features: Sequence[pl.DataFrame], fingerprints: pl.DataFrame | None
) -> pl.DataFrame:
    """Row for row with `drivers`: the key, and the inputs. `features` are each recording's `feature_means`."""
    # The score is a percentile, and its normal quantile is what the traits add up to.
    quantiles = [
        share and NormalDist().inv_cdf(share) for share in drivers["aggressiveness_score"].clip(0.01, 99.99) / 100
    ]
    inputs = drivers.select(
        *VEHICLE_KEY,
        pl.Series("score:quantile", quantiles, pl.Float64),
        cs.by_name(TRAIT_NAMES, require_all=False).name.prefix("traits:"),
    )
    parts = [pl.concat(features)] if features else []
    if fingerprints is not None:
        own = fingerprints.join(drivers, VEHICLE_KEY, "semi").drop_nulls("fingerprint").sort("signals")
        parts += map(_fingerprint_columns, own.partition_by("signals"))
    for part in parts:
        inputs = inputs.join(part, VEHICLE_KEY, "left", maintain_order="left")
    return inputs.with_columns(pl.exclude(VEHICLE_KEY).cast(pl.Float64).fill_nan(None))


def feature_means(features: Features) -> pl.DataFrame:
    """For each vehicle, the means over its sub-windows."""
    windows = features.windows.select(VEHICLE_KEY).hstack(features_of(features.moments).drop(NOT_DRIVING))
    return windows.group_by(VEHICLE_KEY).agg(pl.all().mean().name.prefix("features:"))


def _fingerprint_columns(same_signals: pl.DataFrame) -> pl.DataFrame:
    """Vectors that were made from other signals mean other things, so they get other names."""
    signals, vector = same_signals.select("signals", "fingerprint").row(0)
    names = [f"fingerprint:{signals} {place}" for place in range(len(vector))]
    return same_signals.select(*VEHICLE_KEY, pl.col("fingerprint").arr.to_struct(names).struct.unnest())


def block_of(name: str) -> str:
    return name.partition(":")[0]


def enough_known(inputs: pl.DataFrame, names: list[str]) -> pl.Series:
    """Whether half of the blocks say something of a vehicle. From fewer, a prediction would be near the average."""
    blocks = [[name for name in names if block_of(name) == block] for block in set(map(block_of, names))]
    known = (pl.any_horizontal(cs.by_name(block).is_not_null()) for block in blocks)
    return inputs.select(pl.mean_horizontal(known) >= 0.5).to_series()
