"""Any other table, described by the `column_map` setting or by plain names. With no `vehicle`, it is a trip log."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import polars as pl

from fingerprint_dag.schema import DAY_S
from fingerprint_dag.settings.reading import SourceSettings
from fingerprint_dag.sources import units
from fingerprint_dag.sources.formats.conversions import TICK_S, of_run, with_ticks
from fingerprint_dag.sources.formats.sites import UNKNOWN_SITE
from fingerprint_dag.sources.layout import Layout, MatchedTable, plain_name
from fingerprint_dag.sources.logs.quantities import Quantities
from fingerprint_dag.sources.logs.times import Origin, Times, read_times
from fingerprint_dag.sources.logs.trips import Trip, follow_each_other, split_trips
from fingerprint_dag.sources.parts import (
    BadContentError,
    given_names,
    plain_ids,
    require_few_parts,
    require_rate,
    with_series,
)
from fingerprint_dag.sources.report import Conventions, Part

_SIMULATED_DRIVER = "simulated_driver"  # how the built-in fleet says that it is not real
PLAIN_NAMES = {
    "time": ["time", "timestamp", "datetime", "time_utc", "utc", "t", "seconds"],
    "date": ["date"],
    "speed": ["speed", "velocity", "vehicle_speed", "vehicle_speed_sensor", "gps_speed"],
    "latitude": ["latitude", "lat"],
    "longitude": ["longitude", "lon", "lng", "long"],
    "heading": ["heading", "course", "bearing"],
    "accel": ["accel", "acceleration"],
    "recording": ["recording", "trip", "trip_id"],
    "vehicle": ["vehicle", "vehicle_id", "veh_id"],
    "driver": ["driver", "driver_id", _SIMULATED_DRIVER],
    **{name: [name] for name in ("speed_limit", "lateral_accel", "yaw_rate", "pedal", "brake", "steering")},
    **{name: [name] for name in ("leader", "gap", "spacing", "time_headway", "leader_speed", "range_rate")},
}
# With one of these beside `vehicle`, the vehicles were seen together on a road, and did not each record themselves.
_OF_TRAFFIC = ("position", "x", "lane")
_DRIVER_NAMES = {"driver", "driverid", "drivername", "participant", "participantid", "subject", "subjectid"}


def layout(settings: SourceSettings) -> Layout:
    """It fits only the tables that have every mapped column, so other formats can share a home with it.

    Only the driver may be missing, as in the trips that `identify` is asked about.
    """
    spellings = {name: [column] for name, column in settings.column_map.items()}
    mapped = Layout("the column map", spellings, [[name] for name in spellings if name != "driver"], lenient=True)
    return replace(mapped, read=lambda source: _Reader(source, mapped, "mapped").read())


def plain_layout(name: str, format_name: str) -> Layout:
    """Trips under names that need no map."""
    required = [["time"], ["speed", "latitude"], ["speed", "longitude"]]
    plain = Layout(name, PLAIN_NAMES, required, lenient=True, key=units.without_unit, last_resort=True)

    def read(source: MatchedTable) -> None:
        names = set(map(units.without_unit, source.table.columns))
        if ("vehicle" in source.columns or "id" in names) and names.intersection(_OF_TRAFFIC):
            raise BadContentError("it holds several vehicles on a road. Name its columns in the column_map setting.")
        if source.settings.column_map and format_name == "mapped":
            source.out.note("map_not_used", "The column map does not fit, so the file was read by its plain header.")
        _Reader(source, plain, format_name).read()

    return replace(plain, read=read)


@dataclass
class _Reader:
    source: MatchedTable
    layout: Layout
    format_name: str

    def read(self) -> None:
        source, settings = self.source, self.source.settings
        if "time" not in source.columns:
            require_rate(1 / settings.map_rate_hz)
        quantities = Quantities(source, self.layout)
        _note_unmapped_driver(source)
        conventions = Conventions(
            format=self.format_name,
            tick_s=TICK_S if "time" in source.columns else 1 / settings.map_rate_hz,
            centred=settings.map_reference == "centre",
            signed=True,
            simulated=_SIMULATED_DRIVER in source.table.columns,
            speed_unit_stated=quantities.speed_unit_stated,
        )
        table = source.part(settings.site or UNKNOWN_SITE, conventions)
        if "vehicle" in source.columns and source.columns.keys() & _OF_TRAFFIC:
            self._read_traffic(quantities, table)
            return
        for rows in quantities.batches(whole=True):
            rows, times = self._timed(rows)
            if "vehicle" in source.columns and not self.layout.last_resort:
                self._write_vehicles(rows, times, table)
            else:
                for run, trips in self._trips_of(_logs(rows), times).items():
                    self._write_trips(trips, times, of_run(table, run))

    def _read_traffic(self, quantities: Quantities, table: Part) -> None:
        origins: dict[str, Origin] = {}
        for batch in quantities.batches(whole=False):
            batch, times = self._timed(batch)
            for run, rows in _grouped(batch, ["recording"]):
                if run not in origins:
                    origins[run] = self._origin(cast(float, rows["time"].quantile(0.05)), times)
                self._write(rows, origins[run], of_run(table, run))

    def _write_vehicles(self, table_rows: pl.DataFrame, times: Times, table: Part) -> None:
        """Each vehicle recorded itself. They stay one recording if they can have been on the road together."""
        for run, rows in _grouped(table_rows, ["recording"]):
            fleet = self._trips_of(_grouped(rows, ["vehicle"]), times)
            trips = [trip for each in fleet.values() for trip in each]
            first_s = min((trip.seconds[0] for trip in trips), default=0)
            if all(trip.seconds[-1] - first_s <= DAY_S for trip in trips) and all(
                map(follow_each_other, fleet.values())
            ):
                if trips:
                    self._write(pl.concat(map(_with_time, trips)), self._origin(first_s, times), of_run(table, run))
            else:
                for vehicle, own in fleet.items():
                    self._write_trips(own, times, of_run(table, f"{run} {vehicle}".strip()))

    def _trips_of(self, logs: Iterator[tuple[str, pl.DataFrame]], times: Times) -> Mapping[str, Sequence[Trip]]:
        """Each log's trips. One that cannot be used is left out, unless it is the whole table."""
        trips = {}
        for name, rows in logs:
            try:
                seconds = rows.drop_in_place("time").to_numpy()
                trips[name] = split_trips(rows, seconds, times.on_dial, self.source.out)
            except BadContentError as refusal:
                if not name:
                    raise
                self.source.out.leave_out(f"in the log {name!r}, {refusal}")
        return trips

    def _write_trips(self, trips: Sequence[Trip], times: Times, log: Part) -> None:
        own = {"trip": True, "whole_traffic": False, "signed": "position" in self.source.columns}
        log = log.model_copy(update={"conventions": log.conventions.model_copy(update=own)})
        for number, trip in enumerate(trips, start=1):
            part = log.model_copy(update={"name": f"{log.name} trip {number}", "trip": number}) if trips[1:] else log
            nameless = pl.Series("vehicle", [""]).new_from_index(0, trip.rows.height)
            self._write(_with_time(trip, nameless), self._origin(trip.seconds[0], times), part)

    def _timed(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, Times]:
        """The rows that say which vehicle and when, with `time` in seconds."""
        source = self.source
        if "time" in source.columns:
            days = rows.drop_in_place("date") if "date" in rows.columns else None
            times = read_times(rows["time"], days, source.header("time"), source.settings)
        else:
            times = Times(rows["frame"].to_numpy() / source.settings.map_rate_hz)
        rows = with_series(rows, pl.Series("time", times.seconds, nan_to_null=True))
        if "vehicle" in rows.columns:
            return source.out.keyed(plain_ids(rows), "time", *["vehicle"] * (not self.layout.last_resort)), times
        return source.out.keyed(rows, "time"), times

    def _origin(self, first_s: float, times: Times) -> Origin:
        return Origin.before(float(first_s), times, self.source.settings.time_zone)

    def _write(self, rows: pl.DataFrame, origin: Origin, part: Part) -> None:
        seconds = rows.drop_in_place("time")
        if "time" in self.source.columns:
            rows = with_ticks(rows.hstack([seconds - origin.seconds]), self.source.out)
            clock = {"dated": origin.dated, "clock_s": origin.clock_s, "epoch_s": origin.epoch_s}
            clock["naive_s"] = origin.seconds if origin.dated and origin.epoch_s is None else None
            part = part.model_copy(update={"conventions": part.conventions.model_copy(update=clock)})
        self.source.out.write(part, rows.drop("recording") if "recording" in rows.columns else rows)


def _logs(rows: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each driver in a file made a trip, and may be named only at its start."""
    if "driver" in rows.columns:
        rows = with_series(rows, given_names(rows["driver"]).forward_fill())
    return _grouped(rows, ["recording", "vehicle", "driver"])


def _grouped(rows: pl.DataFrame, keys: list[str]) -> Iterator[tuple[str, pl.DataFrame]]:
    """The rows by those of the keys that they have, each group named by its values."""
    values = [given_names(rows[key]) for key in keys if key in rows.columns]
    if all(each.eq_missing(each[:1]).all() for each in values):
        return iter([(" ".join(each[0] for each in values if each[0]), rows)] if rows.height else [])
    named = rows.with_columns(run=pl.concat_str(map(pl.lit, values), separator=" ", ignore_nulls=True))
    require_few_parts(named["run"].n_unique())
    return ((name, group) for (name,), group in named.partition_by("run", as_dict=True, include_key=False).items())


def _with_time(trip: Trip, *others: pl.Series) -> pl.DataFrame:
    return with_series(trip.rows, pl.Series("time", np.ascontiguousarray(trip.seconds)), *others)


def _note_unmapped_driver(source: MatchedTable) -> None:
    settings = source.settings
    if "driver" in source.columns or "driver" in settings.attributes or "{driver}" in (settings.name_pattern or ""):
        return
    if column := settings.column_map.get("driver"):
        source.out.note("driver_missing", f'There is no column "{column}", so no driver is named.')
        return
    used = source.columns.values() if "vehicle" in source.columns else ()
    columns = (name for index, name in enumerate(source.table.columns) if index not in used)
    if column := next((name for name in columns if plain_name(name) in _DRIVER_NAMES), None):
        note = f'The column of drivers is not mapped, so nobody is named. Add driver = "{column}" to column_map.'
        source.out.note("driver_not_mapped", note)


PLAIN = plain_layout("a plain trip log", "mapped")
