"""The small tables beside a file of tracks, above all the two that highD and its relatives have."""

import re
from dataclasses import dataclass

import polars as pl
import xxhash

from fingerprint_dag.sources.decoding.containers import Member
from fingerprint_dag.sources.decoding.numbers import BadCellError, convert, has_decimal_commas
from fingerprint_dag.sources.decoding.sniff import text_columns
from fingerprint_dag.sources.files import drone_metadata
from fingerprint_dag.sources.formats.conversions import class_codes
from fingerprint_dag.sources.layout import Layout, MatchedTable
from fingerprint_dag.sources.parts import ATTRIBUTE, BadContentError, plain_text, require_rate

_RECORDING = Layout(
    "recordingMeta",
    {
        "rate": ["frameRate"],
        "location": ["locationId"],
        "start": ["startTime"],
        "latitude": ["latLocation"],
        "longitude": ["lonLocation"],
    },
    [["rate"]],
)


@dataclass(frozen=True)
class DroneMetadata:
    vehicles: pl.DataFrame  # `vehicle` as text, `class` and attributes; empty without the file
    rate_hz: float | None
    location: str | None
    coordinates: tuple[float, float] | None
    clock_s: float | None

    @classmethod
    def of(cls, source: MatchedTable) -> "DroneMetadata":
        companions = source.companions()
        names = drone_metadata(source.member.name, companions) if source.member else {}
        vehicles, facts = pl.DataFrame(), {}
        if "tracks" in names:
            spellings = {"vehicle": ["id", "trackId"], "class": ["class"]}
            spellings |= {ATTRIBUTE + name: [name] for name in source.settings.attributes}
            table = companion_table(
                companions[names["tracks"]], Layout("tracksMeta", spellings, [["vehicle"], ["class"]])
            )
            vehicles = table.with_columns(plain_text(pl.col("vehicle")), class_codes(pl.col("class"), {}))
            vehicles = vehicles.unique("vehicle", keep="first", maintain_order=True)
        if "recording" in names:
            table = companion_table(companions[names["recording"]], _RECORDING).drop_nulls("rate")
            facts = table.select(plain_text(pl.all())).row(0, named=True) if table.height else {}
        rate, latitude, longitude = (_number(facts.get(name), name) for name in ("rate", "latitude", "longitude"))
        return cls(
            vehicles=vehicles,
            rate_hz=rate if rate and rate > 0 else None,
            location=facts.get("location") if facts.get("location") not in ("", "-1") else None,
            coordinates=(latitude, longitude) if latitude and longitude else None,
            clock_s=_seconds(facts.get("start")),
        )

    @property
    def version(self) -> str:
        """It changes with the vehicles' metadata, since the same tracks then give other rows."""
        return xxhash.xxh3_64_hexdigest(self.vehicles.write_csv().encode())

    def tick_s(self, source: MatchedTable, usual_hz: int) -> float:
        if not self.rate_hz:
            note = (
                f"No recordingMeta file gives the frame rate, so it is {usual_hz} Hz unless the motion shows another."
            )
            source.out.note("rate_assumed", note)
        require_rate(tick_s := 1 / (self.rate_hz or usual_hz))
        return tick_s

    def with_classes(self, rows: pl.DataFrame) -> pl.DataFrame:
        if self.vehicles.is_empty():
            return rows
        ids = pl.col("vehicle").cast(rows.schema["vehicle"], strict=False)
        vehicles = self.vehicles.select(ids, pl.exclude(rows.columns))
        return rows.join(vehicles, on="vehicle", how="left", maintain_order="left")


def companion_table(member: Member, layout: Layout) -> pl.DataFrame:
    try:
        return text_columns(member.gunzipped(), layout)
    except BadContentError as refusal:
        raise BadContentError(f"its companion {member.name!r} cannot be used: {refusal}") from None


def _number(cell: str | None, name: str) -> float | None:
    try:
        number = convert(pl.Series(name, [cell], pl.String), pl.Float64(), has_decimal_commas([cell or ""], False))
    except BadCellError as error:
        raise error.at("its recordingMeta file") from None
    return number.item()


def _seconds(start: str | None) -> float | None:
    """After midnight. A start that is only an hour, as inD's, is too rough to use."""
    time = re.search(r"(\d\d?):(\d\d)(?::(\d\d))?", start or "")
    return time and int(time[1]) * 3600 + int(time[2]) * 60 + int(time[3] or 0)
