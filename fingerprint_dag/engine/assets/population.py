"""From the vehicles' car-following fits to drivers that a simulator can run."""

import polars as pl

from fingerprint_dag.engine.declaration import Contents, stored_asset
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.store.pieces import Piece


@stored_asset(group="drivers", code_version="2", key=[*VEHICLE_KEY, "driver", "vehicle_class"])
def population(profiles: list[Piece]) -> Contents:
    """One row is a driver's full set of simulation parameters, each with whether the data identified it."""
    from fingerprint_dag.calibration.population import PROFILE_COLUMNS, population_table, typical_drivers
    from fingerprint_dag.drivers.reference.idm import Fits

    table = population_table(
        pl.concat(piece.read("profiles", PROFILE_COLUMNS) for piece in profiles),
        Fits.of(pl.concat(piece.read("following_fits") for piece in profiles)),
    )
    return Contents({"population": table}, preview=typical_drivers(table))
