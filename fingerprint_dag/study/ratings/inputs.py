"""What the models of a rating are given about each vehicle."""

import polars as pl
import polars.selectors as cs

from fingerprint_dag.behaviour.features import FEATURE_NAMES, features_of
from fingerprint_dag.behaviour.measure import Features
from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES
from fingerprint_dag.schema import VEHICLE_KEY

# An input's name is that of its block, a colon, and its own.
BLOCKS = ("score", "features", "traits", "fingerprint")
# These would let a model learn which vehicles, or which hours, were rated how.
NOT_DRIVING = ("vehicle_length", "vehicle_width", "time_of_day")


def rating_inputs(drivers: pl.DataFrame, features: Features, fingerprints: pl.DataFrame) -> pl.DataFrame:
    """Row for row with one recording's `drivers`: the key, and the inputs. Features are means over sub-windows."""
    from scipy.special import ndtri

    names = [name for name in FEATURE_NAMES if name not in NOT_DRIVING]
    windows = features.windows.select(VEHICLE_KEY).hstack(features_of(features.moments).select(names))
    parts = [windows.group_by(VEHICLE_KEY).agg(pl.all().mean().name.prefix("features:"))]
    own = fingerprints.join(drivers, VEHICLE_KEY, "semi").drop_nulls("fingerprint").sort("signals")
    for same in own.partition_by("signals"):  # vectors made from other signals mean other things
        names = [f"fingerprint:{same['signals'][0]} {place}" for place in range(len(same["fingerprint"][0]))]
        parts.append(same.select(*VEHICLE_KEY, pl.col("fingerprint").arr.to_struct(names).struct.unnest()))
    inputs = drivers.select(
        *VEHICLE_KEY,
        # The score is a percentile, and its normal quantile is what the traits add up to.
        pl.Series("score:quantile", ndtri(drivers["aggressiveness_score"].clip(0.01, 99.99).to_numpy() / 100)),
        cs.by_name(TRAIT_NAMES, require_all=False).name.prefix("traits:"),
    )
    for part in parts:
        inputs = inputs.join(part, VEHICLE_KEY, "left", maintain_order="left")
    return inputs.with_columns(pl.exclude(VEHICLE_KEY).cast(pl.Float64).fill_nan(None))


def block_of(name: str) -> str:
    return name.partition(":")[0]


def enough_known(inputs: pl.DataFrame, names: list[str]) -> pl.Series:
    """Whether half of the blocks say something of a vehicle. From fewer, a prediction would be near the average."""
    blocks = [[name for name in names if block_of(name) == block] for block in set(map(block_of, names))]
    known = (pl.any_horizontal(cs.by_name(block).is_not_null()) for block in blocks)
    return inputs.select(pl.mean_horizontal(known) >= 0.5).to_series()
