"""GPX tracks as a table under plain names."""

from typing import TYPE_CHECKING

import polars as pl

from fingerprint_dag.sources.decoding.containers import Member
from fingerprint_dag.sources.decoding.text import as_utf8
from fingerprint_dag.sources.parts import BadContentError, UnknownFormatError

if TYPE_CHECKING:
    from gpxpy.gpx import GPXTrackPoint

_MOST_GPX_BYTES = 64 << 20  # it is loaded whole, at about twenty times its size
_COLUMNS = {"time (UTC)": pl.String, **dict.fromkeys(("latitude", "longitude", "speed (m/s)", "heading"), pl.Float64)}


def gpx_rows(member: Member) -> pl.DataFrame:
    """A row for each track point. Tracks and segments are not kept apart, since the clock shows where a trip ends."""
    import gpxpy

    if len(content := member.head(_MOST_GPX_BYTES + 1)) > _MOST_GPX_BYTES:
        raise BadContentError(f"it is a GPX file above the limit of {_MOST_GPX_BYTES >> 20} MiB. Split it.")
    if b"<!DOCTYPE" in content:
        raise BadContentError("its XML has a DOCTYPE, which GPX never needs. Remove it.")
    try:
        points = gpxpy.parse(as_utf8(content).decode("utf-8-sig").lstrip()).walk(only_points=True)
    except gpxpy.gpx.GPXException as error:
        raise ValueError(str(error)) from None
    rows = pl.DataFrame(list(map(_row, points)), _COLUMNS, orient="row")
    if not rows.to_series().count():
        raise UnknownFormatError("it is GPX with no timed track, as a planned route is. Give a recorded track.")
    return pl.DataFrame([column for column in rows if column.count()])


def _row(point: "GPXTrackPoint") -> tuple[object, ...]:
    """GPX 1.1 has no fields for speed and course, so loggers put them among its extensions."""
    extended = {each.tag.rpartition("}")[2]: each.text for extension in point.extensions for each in extension.iter()}
    speed, course = (
        float(text) if (text := (extended.get(name) or "").strip()) else own
        for name, own in (("speed", point.speed), ("course", point.course))
    )
    return point.time and point.time.isoformat(), point.latitude, point.longitude, speed, course
