"""NGSIM's layouts: the portal's export and API, per-period files, and the reconstructed I-80 data."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from fingerprint_dag.schema import SIMULATED_SITE
from fingerprint_dag.sources.formats.ngsim_clock import (
    ORIGIN_BIN_MS,
    UNIX_MS,
    frames_keep_time,
    with_frames,
    with_origin,
    without_strays,
)
from fingerprint_dag.sources.formats.ngsim_units import LENGTHS, unit_m
from fingerprint_dag.sources.formats.sites import JUNCTIONS, SITES, TURN_BAYS, UNKNOWN_SITE, site_name, site_on
from fingerprint_dag.sources.layout import Layout, MatchedTable
from fingerprint_dag.sources.parts import plain_ids
from fingerprint_dag.sources.report import Clock, Conventions, Part

FORMAT = "NGSIM"
ACCEL_LIMIT_FTPS2 = 11.2  # its accelerations are clipped at this
STANDING_HEADWAY_S = 9999.99  # its time headway for a vehicle that stands still
_MAX_SPEED_MPS = 42.672  # the paper's 140 ft/s
_FIRST = ["Vehicle_ID", "Frame_ID", "Total_Frames", "Global_Time", "Local_X", "Local_Y", "Global_X", "Global_Y"]
_VEHICLE = ["v_Length", "v_Width", "v_Class", "v_Vel", "v_Acc", "Lane_ID"]
_ZONES = ["O_Zone", "D_Zone", "Int_ID", "Section_ID", "Direction", "Movement"]
_LAST = ["Preceding", "Following", "Space_Headway", "Time_Headway"]
HEADERLESS = {
    18: [*_FIRST, *_VEHICLE, *_LAST],
    24: [*_FIRST, *_VEHICLE, *_ZONES, *_LAST],
    25: [*_FIRST, *_VEHICLE, *_ZONES, *_LAST, "Location"],
}

_TYPES: dict[str, type[pl.DataType]] = {
    "frame": pl.Int32,
    "clock": pl.Float64,
    **dict.fromkeys((*LENGTHS, "time_headway"), pl.Float32),
    "lane": pl.Int16,
    "class": pl.Int8,
    "location": pl.String,
}


def read(source: MatchedTable) -> None:
    ids = source.table.sample(source.columns["vehicle"]).str.replace_all(r"[,.'\s]\d{3}\b|[.,]0*$|\s", "")
    numeric_ids = 2 * ids.cast(pl.Int32, strict=False).null_count() <= ids.len() + (ids == "").sum()
    types = dict.fromkeys(("vehicle", "leader"), pl.Int32 if numeric_ids else pl.String) | _TYPES
    reader = None
    for batch in source.batches(types):
        rows = batch if numeric_ids else plain_ids(batch)
        rows = source.out.keyed(rows, "vehicle", "frame" if "frame" in rows.columns else "clock")
        if rows.height:
            reader = reader or _NgsimReader(
                source, unit_m(rows, source), frames_keep_time(rows), _has_junctions(source, rows)
            )
            reader.write(rows)


@dataclass
class _NgsimReader:
    source: MatchedTable
    unit_m: float
    frames_keep_time: bool
    has_junctions: bool  # for a site that is not known
    usual_origins: set[float] = field(default_factory=set)

    def write(self, rows: pl.DataFrame) -> None:
        rows = rows.with_columns(pl.col(name) * self.unit_m for name in LENGTHS if name in rows.columns)
        if "clock" not in rows.columns:
            rows = rows.with_columns(clock=pl.lit(None, pl.Float64))
        if self.frames_keep_time:
            rows, before = without_strays(with_origin(rows), self.usual_origins), rows.height
            note = "Rows whose Global_Time contradicts their Frame_ID were dropped."
            self.source.out.count("dropped_clock_against_frame", before - rows.height, note)
        else:
            cause = "Frame_ID contradicts Global_Time" if "frame" in rows.columns else "There is no Frame_ID"
            self.source.out.note("frames_derived", f"{cause}, so frames were counted on the clock.")
            rows = self.source.out.keyed(with_frames(rows), "frame")
        for group in rows.partition_by("bin", include_key=False):
            for location, located in _by_location(group):
                part = self._part(location, located.drop_in_place("origin"), located.drop_in_place("clock")[0])
                self.source.out.write(part, _with_junctions(located) if self._is_arterial(part.site) else located)

    def _is_arterial(self, site: str) -> bool:
        return SITES[site].arterial if site in SITES else self.has_junctions

    def _part(self, location: str, origins: pl.Series, first_clock: float | None) -> Part:
        settings = self.source.settings
        first, last, time = origins.min(), origins.max(), origins[0] or first_clock
        dated = site_on(time) if time and UNIX_MS[0] < time < UNIX_MS[1] else None
        site = site_name(location) or dated or site_name(settings.site or "") or UNKNOWN_SITE
        known = SITES.get(site)
        conventions = Conventions(
            format=FORMAT,
            simulated=site == SIMULATED_SITE,
            ramp_lanes=known.ramp_lanes if known else TURN_BAYS * self.has_junctions,
            rate_assumed=first is None,
            numbering="most",
            max_speed_mps=_MAX_SPEED_MPS,
        )
        if not (isinstance(first, float) and isinstance(last, float)):
            if time and time >= 1e9 and self.frames_keep_time:
                self.source.out.note("clock_ruined", "Global_Time is ruined, as Excel ruins it, and is not used.")
            return self.source.part(site, conventions, site)
        zoned = known or SITES.get(dated or "")
        clock = Clock(
            zone=zoned.zone if zoned else settings.time_zone,
            numbered=self.frames_keep_time,
            origin_ms=round(first),
            last_origin_ms=round(last),
        )
        return self.source.part(site, conventions, f"{site} {first // ORIGIN_BIN_MS:.0f}", clock)


def _has_junctions(source: MatchedTable, rows: pl.DataFrame) -> bool:
    """Only the arterials' files give a direction, or the lane 9999."""
    directions = source.table.sample(source.columns["direction"]) if "direction" in source.columns else pl.Series([""])
    return directions.str.contains("^[1-4]").any() or ("lane" in rows.columns and (rows["lane"] == JUNCTIONS[-1]).any())


def _with_junctions(rows: pl.DataFrame) -> pl.DataFrame:
    if "lane" not in rows.columns:
        return rows
    junction = pl.col("lane").is_in(JUNCTIONS).fill_null(False)
    return rows.with_columns(pl.when(~junction).then("lane"), junction=junction)


def _by_location(rows: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    if "location" not in rows.columns:
        yield "", rows
    elif rows["location"].eq_missing(first := rows["location"][0]).all():
        rows.drop_in_place("location")
        yield first or "", rows
    else:
        for (location,), group in rows.partition_by("location", as_dict=True, include_key=False).items():
            yield location or "", group


LAYOUT = Layout(
    FORMAT,
    spellings={
        "vehicle": ["Vehicle_ID", "Veh_ID"],
        "frame": ["Frame_ID"],
        "clock": ["Global_Time", "Epoch_ms"],
        "position": ["Local_Y"],
        "lateral": ["Local_X"],
        "speed": ["v_Vel", "Mean_Speed", "Vehicle_Velocity"],
        "accel": ["v_Acc", "Mean_Accel", "Vehicle_Acceleration"],
        "lane": ["Lane_ID", "Lane_Identification"],
        "class": ["v_Class", "Vehicle_Class_ID", "Vehicle_Class"],
        "length": ["v_Length", "Vehicle_Length"],
        "width": ["v_Width", "Vehicle_Width"],
        "leader": ["Preceding", "Preceeding", "Leader_ID", "Preceding_Vehicle"],
        "spacing": ["Space_Headway", "Space_Hdwy", "Spacing"],
        "time_headway": ["Time_Headway", "Time_Hdwy", "Headway"],
        "location": ["Location"],
        "direction": ["Direction"],
    },
    required=[["vehicle"], ["frame", "clock"], ["position", "speed"]],
    read=read,
)
