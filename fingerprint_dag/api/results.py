"""What a home has made, and comparisons within its tables."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

import polars as pl

from fingerprint_dag.api.arguments import Table, polars_table, takes_settings
from fingerprint_dag.api.keywords import SettingKeywords
from fingerprint_dag.errors import InputError
from fingerprint_dag.fingerprints import identification
from fingerprint_dag.scoring.model import Model
from fingerprint_dag.settings.loading import build_settings, read_settings_file
from fingerprint_dag.sources.inputs import PathLike, Source
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.known_drivers import known_drivers
from fingerprint_dag.store.results import Results
from fingerprint_dag.study.comparison import compare as comparisons
from fingerprint_dag.tracking import model
from fingerprint_dag.trajectories.load import recordings_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def table(name: str, home: PathLike | None = None) -> pl.DataFrame:
    """One of a home's current tables.

    >>> api.table("drivers").columns[:3]
    ['site', 'recording', 'vehicle_id']
    """
    results = Results.with_table(Home.find(home), name)
    if note := results.outdated:
        warnings.warn(note, stacklevel=2)
    return results.table(name)


@takes_settings
def load_model(
    folder: PathLike | None = None, *, home: PathLike | None = None, **settings: Unpack[SettingKeywords]
) -> Model:
    """The model saved in `folder`, or else the home's champion.

    Files are read as the home's settings.toml says. A keyword replaces that setting whole, also `column_map`.

    >>> drivers = api.load_model(vehicle_classes=["truck"]).profile(api.SAMPLE)
    >>> drivers["vehicle_class"].unique().to_list()
    ['truck']
    """
    return model.load_model(folder, Home.find(home), settings, replacing=settings)


@takes_settings
def identify(source: Source, home: PathLike | None = None, **settings: Unpack[SettingKeywords]) -> pl.DataFrame:
    """The table of `fingerprint identify`: which of the home's known drivers drove each vehicle, if any.

    >>> api.identify("new_trip.csv").select("best_match", "match_probability", "driver")  # doctest: +SKIP
    """
    found = Home.find(home)
    chosen = build_settings(read_settings_file(found.settings_file) | settings)
    return identification.identify(
        recordings_of(source, chosen), known_drivers(found, chosen.adapt_fingerprints), chosen
    )


def compare(
    drivers: Table,
    by: str,
    *,
    baseline: object = None,
    pair: str | None = None,
    groups: Sequence[object] = (),
    measures: Sequence[str] = (),
) -> pl.DataFrame:
    """The table of `fingerprint compare`, for a `drivers` table that you may have filtered or added columns to.

    `low` and `high` are 95% intervals that hold for all rows at once.

    >>> drivers = api.table("drivers").with_columns(late=pl.col("first_frame") > 3000)
    >>> api.compare(drivers, "late", measures=["mean_speed_mps"]).select("measure", "group", "baseline").rows()
    [('mean_speed_mps', 'true', 'false')]
    """
    names = [measures] if isinstance(measures, str) else measures
    chosen = [groups] if isinstance(groups, str | int | float) else groups
    return comparisons.compare(polars_table(drivers), by, baseline, pair, chosen, names)


def plot_comparison(comparison: Table, title: str = "") -> "Figure":
    """A Matplotlib figure of the result of `compare`.

    >>> lanes = api.compare(api.table("drivers"), "main_lane", groups=[1, 2])
    >>> api.plot_comparison(lanes).savefig("lanes.pdf")
    """
    from fingerprint_dag.study.comparison.figure import comparison_figure

    if not set(comparisons.COMPARISON) <= set((rows := polars_table(comparison)).columns):
        raise InputError("This is no comparison. Give the table that `compare` returns.")
    return comparison_figure(rows, title)
