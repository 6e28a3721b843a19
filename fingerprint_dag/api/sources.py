"""Tables and plots straight from a source, with no home and no model."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Unpack

import polars as pl

from fingerprint_dag.api.arguments import Table, takes_settings
from fingerprint_dag.api.keywords import SettingKeywords
from fingerprint_dag.behaviour.labels import RULE_FEATURES, LabelRule
from fingerprint_dag.behaviour.measure import measure, segment_table, sub_window_table
from fingerprint_dag.conflicts.movements import why_no_plane
from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.observation.speeding import Speeding
from fingerprint_dag.drivers.surroundings import trajectory_table
from fingerprint_dag.errors import InputError, UsageError
from fingerprint_dag.fingerprints import encoding
from fingerprint_dag.schema import QUALITY, SEGMENT_KEY, VEHICLES, Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.loading import build_settings
from fingerprint_dag.sources.inputs import Source, paths_or_rows
from fingerprint_dag.sources.parts import ATTRIBUTE
from fingerprint_dag.trajectories.joining import join_recordings
from fingerprint_dag.trajectories.load import load_recordings, recordings_of, warn_of_findings

if TYPE_CHECKING:
    import plotly.graph_objects as go


@takes_settings
def read(source: Source, **settings: Unpack[SettingKeywords]) -> pl.DataFrame:
    """The `trajectories` table: cleaned frames in SI units, and any attributes. It is a source itself.

    >>> api.read(api.SAMPLE, vehicle_classes=["truck"])["vehicle_class"].unique().to_list()
    ['truck']
    """
    return _table(source, settings, _with_attributes)


@takes_settings
def findings(source: Source, **settings: Unpack[SettingKeywords]) -> pl.DataFrame:
    """What reading and cleaning did, as rows of the `quality` table. Those with a `note` are the warnings.

    >>> api.findings(api.SAMPLE).columns
    ['file', 'site', 'recording', 'measure', 'value', 'note']
    """
    return pl.concat(quality for _, quality in load_recordings(paths_or_rows(source), build_settings(settings)))


@takes_settings
def features(source: Source, **settings: Unpack[SettingKeywords]) -> pl.DataFrame:
    """The `segment_features` table: the 27 features of each segment.

    >>> api.features(api.SAMPLE).columns[:6]
    ['site', 'recording', 'vehicle_id', 'start_frame', 'accel_mean', 'accel_var']
    """
    return _table(source, settings, lambda recording, chosen: segment_table(measure(recording, chosen).segments))


@takes_settings
def sub_window_features(source: Source, **settings: Unpack[SettingKeywords]) -> pl.DataFrame:
    """The `sub_window_features` table: the models' input. `training_data` gives it as an array.

    >>> api.sub_window_features(api.SAMPLE)["sub_window"].max()
    11
    """
    return _table(source, settings, lambda one, own: sub_window_table(measure(one, own), own.windows_per_segment))


@takes_settings
def labels(segment_features: Table, **settings: Unpack[SettingKeywords]) -> pl.DataFrame:
    """The `labels` table for the result of `features`, with thresholds from those segments.

    >>> api.labels(api.features(api.SAMPLE), accel_var_percentile=90)["aggressive"].dtype
    Boolean
    """
    segments = paths_or_rows(segment_features)
    if not isinstance(segments, pl.DataFrame) or not {*SEGMENT_KEY, *RULE_FEATURES} <= {*segments.columns}:
        raise InputError("These are not segment features. Give the table that `features` returns.")
    return LabelRule.fit(segments, build_settings(settings)).table(segments)


@takes_settings
def events(source: Source, **settings: Unpack[SettingKeywords]) -> pl.DataFrame:
    """The `events` table: tailgating, near misses, hard manoeuvres, speeding and cut-ins.

    >>> "tailgating" in api.events(api.SAMPLE)["kind"]
    True
    """
    chosen = build_settings(settings)
    seen = (observe(each, chosen) for each in join_recordings(recordings_of(source, chosen)))
    own, visits = zip(*((each.events, each.visits) for each in seen), strict=True)
    return Speeding.among(visits, chosen).in_events(pl.concat(own))


@takes_settings
def conflicts(source: Source, **settings: Unpack[SettingKeywords]) -> pl.DataFrame:
    """The `conflicts` table: close encounters of two road users. A warning says where none could be sought.

    >>> "lane_change" in api.conflicts(api.SAMPLE)["kind"]
    True
    """
    reasons = set()

    def found(recording: Recording, chosen: Settings) -> pl.DataFrame:
        reasons.add(why_no_plane(recording))
        return observe(recording, chosen).conflicts

    table = _table(source, settings, found)
    warn_of_findings(
        QUALITY.to_frame(), [f"No conflicts were sought where {why}." for why in sorted(filter(None, reasons))]
    )
    return table


@takes_settings
def following_episodes(source: Source, **settings: Unpack[SettingKeywords]) -> pl.DataFrame:
    """The `following_episodes` table: each stretch behind one leader.

    >>> "leader_id" in api.following_episodes(api.SAMPLE)
    True
    """
    return _table(source, settings, lambda recording, chosen: observe(recording, chosen).following_episodes)


@takes_settings
def lane_changes(source: Source, **settings: Unpack[SettingKeywords]) -> pl.DataFrame:
    """The `lane_changes` table, with the gaps that each accepted.

    >>> "lead_time_gap_s" in api.lane_changes(api.SAMPLE)
    True
    """
    return _table(source, settings, lambda recording, chosen: observe(recording, chosen).lane_changes)


@takes_settings
def fingerprints(source: Source, **settings: Unpack[SettingKeywords]) -> pl.DataFrame:
    """The `fingerprints` table, from the built-in encoder. `Model.fingerprints` adds what a home has learnt.

    >>> api.fingerprints(api.SAMPLE)["fingerprint"].to_numpy().ndim
    2
    """
    return _table(source, settings, encoding.fingerprints)


@takes_settings
def plot_driver(
    source: Source, vehicle_id: str | int, recording: str | None = None, **settings: Unpack[SettingKeywords]
) -> "go.Figure":
    """A Plotly figure of one vehicle's motion and events. Name its `recording` where several have the id.

    >>> figure = api.plot_driver(api.SAMPLE, 711)
    >>> figure.layout.title.text.partition(",")[0]
    'Vehicle 711'
    """
    from fingerprint_dag.report.motion import driver_figure

    chosen, vehicle = build_settings(settings), str(vehicle_id)
    found = [
        each
        for each in recordings_of(source, chosen)
        if recording in (None, each.info.name) and each.frames.filter("studied", vehicle_id=vehicle).height
    ]
    if not found:
        raise UsageError(f"No selected vehicle has the id {vehicle!r}{f' in {recording}' if recording else ''}.")
    if len(found) > 1:
        places = ", ".join(f"{each.info.name!r} at {each.info.site}" for each in found)
        raise UsageError(f"Vehicle {vehicle} is in the recordings {places}. Choose with recording= or sites=.")
    return driver_figure(found[0], vehicle, chosen)


def _with_attributes(recording: Recording, settings: Settings) -> pl.DataFrame:
    attributes = recording.vehicles.select("vehicle_id", pl.exclude(*VEHICLES).name.prefix(ATTRIBUTE))
    return trajectory_table(recording, settings).join(attributes, "vehicle_id", "left", maintain_order="left")


def _table(source: Source, asked: SettingKeywords, rows: Callable[[Recording, Settings], pl.DataFrame]) -> pl.DataFrame:
    settings = build_settings(asked)
    recordings = join_recordings(recordings_of(source, settings))
    return pl.concat([rows(each, settings) for each in recordings], how="diagonal_relaxed")
