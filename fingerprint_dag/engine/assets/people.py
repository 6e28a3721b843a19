"""From trips to the people who drove them."""

import polars as pl

from fingerprint_dag.engine.declaration import Contents, stored_asset
from fingerprint_dag.settings.observation import ScorecardSettings
from fingerprint_dag.store.pieces import Piece
from fingerprint_dag.store.results import reference_in


@stored_asset(group="drivers", code_version="2", key=["driver"])
def people(profiles: pl.DataFrame, fingerprints: pl.DataFrame, driver_reference: Piece) -> Contents:
    """One row is a known driver, over all their trips."""
    from fingerprint_dag.drivers.people import people_table

    table = people_table(profiles, fingerprints, reference_in(driver_reference))
    return Contents({"people": table}, preview=table.drop("fingerprint").head())


@stored_asset(group="drivers", code_version="1", key=["driver", "period"])
def scorecard(profiles: pl.DataFrame, driver_reference: Piece, settings: ScorecardSettings) -> pl.DataFrame:
    """One row is a known driver in one week or month: distance, score, traits and rates of events."""
    from fingerprint_dag.drivers.people import period_of, pool_trips

    trips = profiles.drop_nulls("driver").with_columns(period_of(settings))
    return pool_trips(trips, ["driver", "period"], reference_in(driver_reference))
