"""NMEA 0183, as GPS receivers write it, as a table under plain names."""

import re

import polars as pl

from fingerprint_dag.sources.decoding.containers import Member
from fingerprint_dag.sources.decoding.delimited import next_line
from fingerprint_dag.sources.parts import BadContentError, PartWriter

# Phones and terminals write text of their own before a sentence and after it.
_SENTENCE = re.compile(rb"\$[A-Z]{2}(RMC|GGA),[^$*\r\n]{0,120}\*[0-9A-Fa-f]{2}")
_COLUMNS = {
    "date": pl.String,
    "time (UTC)": pl.String,
    **dict.fromkeys(("latitude", "longitude", "speed (knots)", "heading"), pl.Float64),
}


def is_nmea(head: bytes) -> bool:
    """Several lines are sentences. A table may hold some too, but after more commas."""
    return b"$" in head and len(re.findall(rb"(?m)^[^,\n]{0,40},?\$[A-Z]{5},[^$*\n]*\*[0-9A-Fa-f]{2}", head)) >= 2


def nmea_rows(member: Member, out: PartWriter) -> pl.DataFrame:
    """A row for each RMC sentence with a fix. A log with none gives the GGA sentences, which lack date and speed."""
    from pynmeagps import NMEAMessageError, NMEAParseError, NMEAReader, NMEATypeError

    fixes: dict[bytes, list[list[object]]] = {b"RMC": [], b"GGA": []}
    with member.open() as stream:
        while line := next_line(stream):
            if not (sentence := _SENTENCE.search(line)) or (sentence[1] == b"GGA" and fixes[b"RMC"]):
                continue
            try:
                fix = NMEAReader.parse(sentence[0])
            except (NMEAMessageError, NMEAParseError, NMEATypeError, ValueError):
                out.count("dropped_damaged_sentence", 1, "Damaged NMEA sentences were dropped.")
                continue
            fields = {name: value for name, value in vars(fix).items() if value != ""}
            if "time" in fields and (fields.get("status") == "A" or fields.get("quality")):
                moment = [fields[name].isoformat() if name in fields else None for name in ("date", "time")]
                fixes[sentence[1]].append([*moment, *map(fields.get, ("lat", "lon", "spd", "cog"))])
    if not (rows := fixes[b"RMC"] or fixes[b"GGA"]):
        raise BadContentError("it has no RMC or GGA sentence with a fix. Give a log from a receiver that had one.")
    return pl.DataFrame(rows, _COLUMNS, orient="row")
