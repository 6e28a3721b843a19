"""highD, and AD4CHE, which borrows its column names: boxes in a drone's picture, in SI units."""

from pathlib import PurePath

import polars as pl

from fingerprint_dag.sources.formats.conversions import with_speed_along_path
from fingerprint_dag.sources.formats.metadata import DroneMetadata
from fingerprint_dag.sources.layout import Layout, MatchedTable
from fingerprint_dag.sources.report import Conventions

_TYPES: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("vehicle", "frame", "leader"), pl.Int32),
    **dict.fromkeys(("x", "y"), pl.Float64),
    **dict.fromkeys(("vx", "ax", "length", "width"), pl.Float32),
    "lane": pl.Int16,
}
_AD4CHE = "AD4CHE"
_AD4CHE_THROUGH_LANES = (1, 50)


def read(source: MatchedTable) -> None:
    is_ad4che = "orientation" in source.columns
    name, usual_hz = (_AD4CHE, 30) if is_ad4che else ("highD", 25)
    if is_ad4che:
        source.out.note("read_as_ad4che", "Read as AD4CHE, whose positions are centres, not as highD.")
    metadata = DroneMetadata.of(source)
    site = f"{name.lower()}-{metadata.location}" if metadata.location else source.settings.site
    conventions = Conventions(
        format=name,
        tick_s=metadata.tick_s(source, usual_hz),
        rate_assumed=not metadata.rate_hz,
        centred=True,
        signed=not is_ad4che,
        clock_s=metadata.clock_s,
        stand_in_site=not site,
    )
    part = source.part(site or name.lower(), conventions, metadata.version)
    for batch in source.batches(_TYPES | ({"vy": pl.Float32, "ay": pl.Float32} if is_ad4che else {})):
        rows = metadata.with_classes(source.out.keyed(batch, "vehicle", "frame"))
        source.out.write(part, _ad4che(rows) if is_ad4che else _highd(rows))


def _highd(rows: pl.DataFrame) -> pl.DataFrame:
    """Its roads run straight along x, and it gives the top left corner of each box."""
    rows = rows.with_columns(pl.col("x") + pl.col("length") / 2, pl.col("y") + pl.col("width") / 2)
    if "lane" in rows.columns:  # it sees some 400 m of each lane, and one location has a ramp
        rows = rows.with_columns(lanelet=pl.col("lane").cast(pl.Int32))
    return rows.rename({"x": "position", "y": "lateral", "vx": "speed", "ax": "accel"}, strict=False)


def _ad4che(rows: pl.DataFrame) -> pl.DataFrame:
    """Its roads may bend, so its places stay in the plane."""
    rows = rows.with_columns(pl.lit(0, pl.Float32).alias(name) for name in ("vy", "ay") if name not in rows.columns)
    if "lane" in rows.columns:
        rows = rows.with_columns(ramp=~pl.col("lane").is_between(*_AD4CHE_THROUGH_LANES))
    return with_speed_along_path(rows)


def scene_site(path: PurePath, conventions: Conventions) -> str | None:
    """AD4CHE says which road a recording shows only by its folders: `<scene>/DJI_0009/09_tracks.csv`."""
    in_scene = len(path.parts) > 2 and path.parent.name.upper().startswith("DJI_")
    is_unplaced = conventions.format == _AD4CHE and conventions.stand_in_site
    return f"ad4che-{path.parts[-3]}" if in_scene and is_unplaced else None


LAYOUT = Layout(
    "highD",
    spellings={
        "vehicle": ["id"],
        "frame": ["frame"],
        "x": ["x"],
        "y": ["y"],
        "length": ["width"],
        "width": ["height"],
        "vx": ["xVelocity"],
        "vy": ["yVelocity"],
        "ax": ["xAcceleration"],
        "ay": ["yAcceleration"],
        "leader": ["precedingId"],
        "lane": ["laneId"],
        "orientation": ["orientation", "ego_offset"],
    },
    required=[["vehicle"], ["frame"], ["x"], ["y"], ["length"], ["width"], ["vx"]],
    read=read,
)
