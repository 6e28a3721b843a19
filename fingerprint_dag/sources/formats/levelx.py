"""exiD, inD, rounD and uniD, which share levelXdata's layout: centres in the plane, in SI units, with no lanes."""

import polars as pl

from fingerprint_dag.sources.formats.conversions import runs_of, with_speed_along_path
from fingerprint_dag.sources.formats.metadata import DroneMetadata
from fingerprint_dag.sources.layout import Layout, MatchedTable
from fingerprint_dag.sources.parts import CLASS_CODES, plain_ids, plain_text, with_those_present
from fingerprint_dag.sources.report import Conventions

# Ids are text here, because a leader 0 is a real vehicle.
_TYPES: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("vehicle", "leader", "changes_lane", "run"), pl.String),
    "frame": pl.Int32,
    **dict.fromkeys(("x", "y"), pl.Float64),
    **dict.fromkeys(("speed", "accel", "vx", "vy", "ax", "ay", "heading", "length", "width"), pl.Float32),
}
_USUAL_RATE_HZ = 25


def read(source: MatchedTable) -> None:
    name = "exiD" if {"lanelet", "changes_lane"} & set(source.columns) else "levelX"
    metadata = DroneMetadata.of(source)
    site = _site(name, metadata) or source.settings.site
    conventions = Conventions(
        format=name,
        tick_s=metadata.tick_s(source, _USUAL_RATE_HZ),
        rate_assumed=not metadata.rate_hz,
        centred=True,
        clock_s=metadata.clock_s,
        stand_in_site=not site,
    )
    table = source.part(site or name.lower(), conventions, metadata.version)
    # A lanelet is a short piece of a lane, so only `laneChange` tells a move aside from the way on to the next.
    for batch in source.batches(_TYPES | ({"lanelet": pl.String} if "changes_lane" in source.columns else {})):
        rows = metadata.with_classes(source.out.keyed(plain_ids(batch), "vehicle", "frame"))
        if "class" not in rows.columns and "length" in rows.columns:  # only motor vehicles are given a size
            rows = rows.with_columns(pl.when(length=0).then(pl.lit(CLASS_CODES["other"], pl.Int8)).alias("class"))
        meanings = {
            "speed": pl.col("speed").abs(),
            "heading": pl.col("heading").radians(),
            "leader": pl.col("leader").replace("-1", "").fill_null(""),
            "changes_lane": plain_text(pl.col("changes_lane")).str.to_lowercase().is_in(["1", "true"]),
            "lanelet": plain_text(pl.col("lanelet")).cast(pl.Int32, strict=False),  # `12;13` where they overlap
            **{size: pl.when(pl.col(size) > 0).then(size) for size in ("length", "width")},
        }
        rows = with_those_present(rows, meanings)
        for part, run in runs_of(with_speed_along_path(rows), table):
            source.out.write(part, run)


def _site(name: str, metadata: DroneMetadata) -> str | None:
    """inD, rounD and uniD have the same columns and number their locations alike, so their place tells them apart."""
    if not metadata.location:
        return None
    place = " {:.2f} {:.2f}".format(*metadata.coordinates) if metadata.coordinates and name != "exiD" else ""
    return f"{name.lower()}-{metadata.location}{place}"


LAYOUT = Layout(
    "exiD, inD or rounD",
    spellings={
        "run": ["recordingId"],
        "vehicle": ["trackId"],
        "frame": ["frame"],
        "x": ["xCenter"],
        "y": ["yCenter"],
        "heading": ["heading"],
        "length": ["length"],
        "width": ["width"],
        "speed": ["lonVelocity"],
        "accel": ["lonAcceleration"],
        "vx": ["xVelocity"],
        "vy": ["yVelocity"],
        "ax": ["xAcceleration"],
        "ay": ["yAcceleration"],
        "leader": ["leadId"],
        "changes_lane": ["laneChange"],
        "lanelet": ["laneletId"],
    },
    required=[["vehicle"], ["frame"], ["x"], ["y"]],
    read=read,
)
