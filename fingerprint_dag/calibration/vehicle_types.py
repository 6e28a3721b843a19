"""The population in SUMO's terms: a `vTypeDistribution` with one `vType` for each driver."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element

import polars as pl

from fingerprint_dag.calibration.population import TEMPERS, even_sample
from fingerprint_dag.drivers.reference.idm import IDM_COLUMNS
from fingerprint_dag.errors import UsageError
from fingerprint_dag.sources.simulation.programs import add, write_xml

DISTRIBUTION = "drivers"
TYPES_FILE = "drivers.add.xml"
MOST_TYPES = 2000
SUMO_CLASSES = {"car": "passenger", "truck": "truck", "motorcycle": "motorcycle"}
DESIRED_SPEED = pl.col(IDM_COLUMNS[0])
# With its default `delta` of 4, SUMO's IDM is ours. It adds `minGap` back to the gap, so that is the jam gap.
FOLLOWING = dict(zip(("tau", "minGap", "accel", "decel"), map(pl.col, IDM_COLUMNS[1:]), strict=True))
FACTORS = {"lcSpeedGain": "speed_gain_factor", "lcAssertive": "assertive_factor"}

LaneChanging = Mapping[str, float]  # the typical driver's, under SUMO's names


def vehicle_types(
    drivers: pl.DataFrame, limit_mps: float, is_capped: bool = False, lane_changing: LaneChanging | None = None
) -> pl.DataFrame:
    """A row of attributes for each driver. Desired speeds are factors of the limit.

    SUMO's drivers want the lower of the road's limit and `desiredMaxSpeed`, times their factor. So where that
    `is_capped`, they keep their own desired speed on any faster road. `maxSpeed` would too, but SUMO stops with an
    error when a vehicle departs faster than that.
    """
    factor = (DESIRED_SPEED / limit_mps).round(4)
    return drivers.select(
        vClass=pl.col("vehicle_class").replace_strict(SUMO_CLASSES, default="passenger"),
        length=pl.col("length_m"),
        carFollowModel=pl.lit("IDM"),
        **FOLLOWING,
        # SUMO refuses a plain number outside these bounds.
        speedFactor=pl.when(factor.is_between(0.2, 2))
        .then(factor.cast(pl.String))
        .otherwise(pl.format("norm({},0)", factor)),
        speedDev=pl.lit(0.001),  # with none, a vehicle that departs faster than it desires is an error
        desiredMaxSpeed=pl.lit(limit_mps if is_capped else None, pl.Float64),
        **{
            name: pl.col(FACTORS[name]) * value if name in FACTORS else pl.lit(value)
            for name, value in (lane_changing or {}).items()
        },
        probability=drivers.get_column("probability", default=pl.repeat(1.0, drivers.height, eager=True)),
    ).with_columns(pl.col(pl.Float64).round_sig_figs(4))


def write_types(types: pl.DataFrame, path: Path) -> dict[str, float | None]:
    """Returns each type's length, by its id."""
    root, lengths = Element("additional"), {}
    distribution = add(root, "vTypeDistribution", id=DISTRIBUTION)
    for number, attributes in enumerate(types.iter_rows(named=True), start=1):
        add(distribution, "vType", id=(name := f"{DISTRIBUTION}_{number}"), **attributes)
        lengths[name] = attributes.get("length")
    write_xml(root, path)
    return lengths


def fitted_drivers(population: pl.DataFrame) -> pl.DataFrame:
    """Those who followed somebody, or an even sample of them. The others would only repeat the typical driver.

    They are in the order of their time gaps, which says nothing of who they are.
    """
    drivers = population.filter(pl.col("following_s") > 0).sort("vehicle_class", IDM_COLUMNS[1])
    return drivers[even_sample(drivers.height, MOST_TYPES)]


def with_shares(drivers: pl.DataFrame, shares: Mapping[str, float]) -> pl.DataFrame:
    """With the `probability` that gives each named temper its share. The others divide the rest as they did before."""
    if sum(shares.values()) > 1 + 1e-9:
        raise UsageError("The calm and the aggressive share add up to more than 1.")
    if shares and not set(TEMPERS) <= set(drivers["temper"]):
        raise UsageError(
            "Too few drivers have a score to tell the calm from the aggressive. `unscored_reason` in the drivers table "
            "says why. Add files, or leave out the shares."
        )
    share = pl.col("temper").replace_strict(shares, default=None, return_dtype=pl.Float64)
    probability = (share / pl.len().over("temper")).fill_null((1 - sum(shares.values())) / share.null_count())
    # In drivers' worth, so that none is lost where SUMO's tools round to a few decimals.
    return drivers.with_columns(probability=probability * pl.len()).filter(pl.col("probability") > 1e-9)
