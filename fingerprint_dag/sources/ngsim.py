"""NGSIM's layouts: the portal's export and API, per-period files, and the reconstructed I-80 data."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from fingerprint_dag.schema import METRES_PER_FOOT, SIMULATED_SITE
from fingerprint_dag.sources.layout import Layout, Source
from fingerprint_dag.sources.parts import CLASS_CODES, BadContentError
from fingerprint_dag.sources.report import Clock, Conventions, Part
from fingerprint_dag.sources.sites import SITES, UNKNOWN_SITE, site_name, site_on

FORMAT = "NGSIM"
_FIRST = ["Vehicle_ID", "Frame_ID", "Total_Frames", "Global_Time", "Local_X", "Local_Y", "Global_X", "Global_Y"]
_VEHICLE = ["v_Length", "v_Width", "v_Class", "v_Vel", "v_Acc", "Lane_ID"]
_ZONES = ["O_Zone", "D_Zone", "Int_ID", "Section_ID", "Direction", "Movement"]
_LAST = ["Preceding", "Following", "Space_Headway", "Time_Headway"]
HEADERLESS = {
    18: [*_FIRST, *_VEHICLE, *_LAST],
    24: [*_FIRST, *_VEHICLE, *_ZONES, *_LAST],
    25: [*_FIRST, *_VEHICLE, *_ZONES, *_LAST, "Location"],
}

_LENGTHS = ("position", "lateral", "speed", "accel", "length", "width", "spacing")
_TYPES: dict[str, type[pl.DataType]] = {
    "frame": pl.Int32,
    "clock": pl.Float64,
    **dict.fromkeys((*_LENGTHS, "time_headway"), pl.Float32),
    "lane": pl.Int16,
    "class": pl.Int8,
    "location": pl.String,
}
_TYPICAL_SIZE_M = {"width": (0.8, 1.9, 2.5), "length": (2.2, 4.6, 10.0)}  # motorcycle, car, truck

_FRAME_MS = 100
_HOUR_MS = 3_600_000
_UNIX_MS = (1e11, 1e13)  # 1973 to 2286; anything else is no clock
_PEACHTREE_CLOCK = (1_163_018_600, 1_164_500_000)
_EXCEL_ROUNDING_MS = 1_000_000
# Rows are sorted into parts by the time of their frame 0, to this precision. Planning joins parts that lie close.
_ORIGIN_BIN_MS = 20_000


def read(source: Source) -> None:
    ids = source.table.sample(source.columns["vehicle"]).str.replace_all(r"[,.'\s]\d{3}\b|[.,]0*$|\s", "")
    numeric_ids = 2 * ids.cast(pl.Int32, strict=False).null_count() <= ids.len() + (ids == "").sum()
    types = dict.fromkeys(("vehicle", "leader"), pl.Int32 if numeric_ids else pl.String) | _TYPES
    reader = None
    for batch in source.batches(types):
        rows = source.out.keyed(batch, "vehicle", "frame" if "frame" in batch.columns else "clock")
        if rows.height:
            reader = reader or _Reader(source, _unit_m(rows, source))
            reader.write(rows)


@dataclass
class _Reader:
    source: Source
    unit_m: float

    def write(self, rows: pl.DataFrame) -> None:
        rows = rows.with_columns(pl.col(name) * self.unit_m for name in _LENGTHS if name in rows.columns)
        if "clock" not in rows.columns:
            rows = rows.with_columns(clock=pl.lit(None, pl.Float64))
        rows = _with_origin(rows) if "frame" in rows.columns else self._with_frames(rows)
        for group in rows.partition_by("bin", include_key=False):
            for location, located in _by_location(group):
                self.source.out.write(self._part(location, located), located.drop("clock", "origin"))

    def _with_frames(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Frames counted on the clock, from the start of the hour."""
        clock = pl.col("clock")
        in_seconds = clock.is_between(1e8, 1e10) & ~clock.is_between(*_PEACHTREE_CLOCK)
        rows = rows.with_columns(clock=pl.when(in_seconds).then(clock * 1000).otherwise(clock))
        origin = pl.when(clock.is_between(*_UNIX_MS)).then(clock // _HOUR_MS * _HOUR_MS)
        frame = ((clock - origin.fill_null(0)) / _FRAME_MS + 0.5).floor().cast(pl.Int32, strict=False)
        if _is_rounded(rows["clock"]):
            raise _no_time("it has no Frame_ID, and its Global_Time was rounded, probably by Excel")
        if rows["clock"].max() < 1e8 and (rows["clock"] % 1).gt(0).any():  # type: ignore[operator]
            raise _no_time("it has no Frame_ID, and its Global_Time is not in milliseconds")
        self.source.out.note("frames_derived", "There is no Frame_ID, so frames were counted on the clock.")
        return self.source.out.keyed(rows.with_columns(frame=frame, origin=origin, bin=origin), "frame")

    def _part(self, location: str, rows: pl.DataFrame) -> Part:
        settings = self.source.settings
        first, last, time = rows["origin"].min(), rows["origin"].max(), rows["origin"][0] or rows["clock"][0]
        dated = site_on(time) if time and _UNIX_MS[0] < time < _UNIX_MS[1] else None
        site = site_name(location) or dated or site_name(settings.site or "") or UNKNOWN_SITE
        known = SITES.get(site)
        conventions = Conventions(
            format=FORMAT, simulated=site == SIMULATED_SITE, ramp_lanes=known.ramp_lanes if known else ()
        )
        name = self.source.name
        if not (isinstance(first, float) and isinstance(last, float)):
            if time and time > _UNIX_MS[0]:
                self.source.out.note("clock_ruined", "Global_Time was rounded, probably by Excel, and is not used.")
            return Part(name=f"{name} {site}", site=site, conventions=conventions, recording=name)
        zoned = known or SITES.get(dated or "")
        clock = Clock(
            zone=zoned.zone if zoned else settings.time_zone,
            numbered="frame" in self.source.columns,
            origin_ms=round(first),
            last_origin_ms=round(last),
        )
        return Part(
            name=f"{name} {site} {first // _ORIGIN_BIN_MS:.0f}", site=site, conventions=conventions, clock=clock
        )


def _with_origin(rows: pl.DataFrame) -> pl.DataFrame:
    """With the Unix time of frame 0, which is constant within a recording, or null where the clock is no use."""
    clock, elapsed = pl.col("clock"), pl.col("frame").cast(pl.Float64) * _FRAME_MS
    origin, earliest = clock - elapsed, rows["clock"].min()
    if isinstance(earliest, float) and earliest < _UNIX_MS[0]:
        # Peachtree's clock is its start in seconds, plus 100 a frame. Other short clocks are in seconds throughout.
        is_peachtree = origin.is_between(*_PEACHTREE_CLOCK) & (origin % 100 == 0) & (clock % 100 == 0)
        from_seconds = pl.when(is_peachtree).then(origin * 1000).otherwise(clock * 1000 - elapsed)
        origin = pl.when(clock < _UNIX_MS[0]).then(from_seconds).otherwise(origin)
    ruined = _is_rounded(rows["clock"])
    if ruined:
        origin = pl.when(clock < _UNIX_MS[0]).then(origin)
    rows = rows.with_columns(origin=origin)
    rows = rows.with_columns(pl.when(pl.col("origin").is_between(*_UNIX_MS)).then("origin"))
    bins = pl.col("origin") // _ORIGIN_BIN_MS
    # A rounded clock still gives the date, and so the site.
    return rows.with_columns(
        bin=(bins.fill_null(-clock // _EXCEL_ROUNDING_MS) if ruined else bins).cast(pl.Int32, strict=False)
    )


def _is_rounded(clock: pl.Series) -> bool:
    long = clock.head(1000).filter(clock.head(1000) > _UNIX_MS[0])
    if long.len() and (long % _EXCEL_ROUNDING_MS).gt(0).any():
        return False
    long = clock.filter(clock > _UNIX_MS[0])
    return long.n_unique() < long.len() and (long % _EXCEL_ROUNDING_MS).eq(0).all()


def _by_location(rows: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    if "location" not in rows.columns:
        yield "", rows
    elif rows["location"].eq_missing(first := rows["location"][0]).all():
        yield first or "", rows.drop("location")
    else:
        for (location,), group in rows.partition_by("location", as_dict=True, include_key=False).items():
            yield location or "", group


def _unit_m(rows: pl.DataFrame, source: Source) -> float:
    """Metres in the file's unit of length. Cars differ in size far less than the foot and the metre do."""
    units = source.settings.ngsim_units
    if units == "auto":
        size = _size_in_typical_metres(rows.head(50_000))
        if size is None:
            source.out.note("units_assumed", "No vehicle sizes confirm the unit; read as feet (see ngsim_units).")
        units = "metres" if size is not None and size < METRES_PER_FOOT**-0.5 else "feet"
    if units == "metres":
        source.out.note("read_as_metres", "Read as metres, not NGSIM's usual feet.")
    return 1.0 if units == "metres" else METRES_PER_FOOT


def _size_in_typical_metres(rows: pl.DataFrame) -> float | None:
    """About 1 for a file in metres, and 3.3 for one in feet."""
    kind = pl.col("class") if "class" in rows.columns else pl.lit(CLASS_CODES["car"])
    for name, sizes in _TYPICAL_SIZE_M.items():
        if name in rows.columns:
            typical = kind.replace_strict(list(CLASS_CODES.values()), sizes, default=sizes[1], return_dtype=pl.Float64)
            if size := rows.select((pl.col(name) / typical).median()).item():
                return size
    return None


def _no_time(cause: str) -> BadContentError:
    return BadContentError(f"{cause}. Export it again with Frame_ID, or describe it in the column_map setting.")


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
    },
    required=[["vehicle"], ["frame", "clock"], ["position", "speed"]],
    read=read,
)
