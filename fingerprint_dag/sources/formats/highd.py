"""highD, and AD4CHE, which borrows its column names: boxes in a drone's picture, in SI units."""

import re
from pathlib import PurePath

import polars as pl
import xxhash

from fingerprint_dag.sources.decoding.sniff import open_tables
from fingerprint_dag.sources.files import highd_metadata
from fingerprint_dag.sources.layout import Layout, MatchedTable
from fingerprint_dag.sources.parts import BadContentError, PartWriter, class_codes, require_rate
from fingerprint_dag.sources.report import Conventions

_TYPES: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("vehicle", "frame", "leader"), pl.Int32),
    **dict.fromkeys(("position", "lateral"), pl.Float64),
    **dict.fromkeys(("speed", "accel", "length", "width"), pl.Float32),
    "lane": pl.Int16,
}
_CLASSES = {"car": "car", "truck": "truck", "bus": "truck"}
_TRACKS_META = Layout("highD's tracksMeta", {"vehicle": ["id"], "class": ["class"]}, [["vehicle"], ["class"]])
_RECORDING_META = Layout(
    "highD's recordingMeta",
    {"number": ["id"], "rate": ["frameRate"], "location": ["locationId"], "start": ["startTime"]},
    [["rate"]],
)
_META_TYPES: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("class", "number", "location", "start"), pl.String),
    "vehicle": pl.Int32,
    "rate": pl.Float64,
}


def read(source: MatchedTable) -> None:
    is_ad4che = "orientation" in source.columns
    name, usual_rate = ("AD4CHE", 30) if is_ad4che else ("highD", 25)
    if is_ad4che:
        source.out.note("read_as_ad4che", "Read as AD4CHE, whose positions are centres, not as highD.")
    vehicles, recording = _metadata(source, "tracks", _TRACKS_META), _metadata(source, "recording", _RECORDING_META)
    facts = recording.row(0, named=True) if recording.height else {}
    if not (rate := facts.get("rate") or 0) > 0:
        rate = usual_rate
        source.out.note("rate_assumed", f"No recordingMeta file gives the frame rate; read as {name}'s {rate} Hz.")
    require_rate(1 / rate)
    conventions = Conventions(
        format=name, tick_s=1 / rate, centred=True, signed=True, clock_s=_seconds(facts.get("start"))
    )
    site = f"{name.lower()}-{facts['location']}" if facts.get("location") else source.settings.site or name.lower()
    # The part's name has to change with the metadata, since the same tracks then give other rows.
    version = xxhash.xxh3_64_hexdigest(vehicles.write_csv().encode())
    part = source.part(site, conventions, version)
    for batch in source.batches(_TYPES):
        rows = source.out.keyed(batch, "vehicle", "frame")
        if not is_ad4che:  # highD gives the box's top left corner
            rows = rows.with_columns(pl.col("position") + pl.col("length") / 2, pl.col("lateral") + pl.col("width") / 2)
        if vehicles.height:
            classes = vehicles.unique("vehicle", keep="first").with_columns(class_codes(pl.col("class"), _CLASSES))
            rows = rows.join(classes, on="vehicle", how="left", maintain_order="left")
        source.out.write(part, rows)


def scene_site(path: PurePath, conventions: Conventions) -> str | None:
    """AD4CHE says which road a recording shows only by its folders: `<scene>/DJI_0009/09_tracks.csv`."""
    in_scene = len(path.parts) > 2 and path.parent.name.upper().startswith("DJI_")
    is_unplaced = conventions.format == "AD4CHE" and conventions.stand_in_site
    return f"ad4che-{path.parts[-3]}" if in_scene and is_unplaced else None


def _metadata(source: MatchedTable, kind: str, layout: Layout) -> pl.DataFrame:
    """The rows of the companion of that kind, or none if it is absent."""
    siblings = source.member.siblings() if source.member else {}
    if not source.member or not (name := highd_metadata(source.member.name, siblings).get(kind)):
        return pl.DataFrame()
    batches: list[pl.DataFrame] = []
    try:
        for table, _ in open_tables(siblings[name].gunzipped(), [layout], {}):
            unreported = PartWriter(lambda part, rows: None)
            batches += MatchedTable(table, layout.find(table.columns), source.settings, unreported).batches(_META_TYPES)
    except BadContentError as refusal:
        raise BadContentError(f"its companion {name!r} cannot be used: {refusal}") from None
    return pl.concat(batches).drop_nulls(layout.required[0]) if batches else pl.DataFrame()


def _seconds(start: str | None) -> float | None:
    time = re.search(r"(\d\d?):(\d\d)(?::(\d\d))?", start or "")
    return time and int(time[1]) * 3600 + int(time[2]) * 60 + int(time[3] or 0)


LAYOUT = Layout(
    "highD",
    spellings={
        "vehicle": ["id"],
        "frame": ["frame"],
        "position": ["x"],
        "lateral": ["y"],
        "length": ["width"],
        "width": ["height"],
        "speed": ["xVelocity"],
        "accel": ["xAcceleration"],
        "leader": ["precedingId"],
        "lane": ["laneId"],
        "orientation": ["orientation", "ego_offset"],
    },
    required=[["vehicle"], ["frame"], ["position"], ["lateral"], ["length"], ["width"], ["speed"]],
    read=read,
)
