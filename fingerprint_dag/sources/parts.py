"""Where readers put their rows.

A part has `vehicle` and `frame`, and whichever of these its source gives. Units are SI, and a null is unknown.

- place: `position` and `lateral`, or `x` and `y`, or `latitude` and `longitude`; `heading`, in radians anticlockwise
  from +x or from east
- motion: `speed`, `accel`; `lateral_accel` and `yaw_rate`, with the logger's own sign
- controls: `steering`, in radians; `pedal` and `brake`, on the logger's own scale, with 100% as 1
- road: `lane`; or `edge`, with `lane` counted from its right and `edge_position` from its start; or `lanelet`, a piece
  of one lane whose number says nothing of its neighbours; `speed_limit`; the flags `junction`, `ramp`, `changes_lane`
- leader: `leader`, `spacing` (front to front), `gap` (bumper to bumper), `time_headway`, `leader_speed`, `range_rate`
  (the leader's speed less one's own). A `leader` or `spacing` of 0 says that there is none.
- vehicle: `class`, `length`, `width`, `driver`, and `attribute:NAME` as text

The rows are the source's own, at its own rate: a value that a logger repeats until its sensor's next update is
repeated here, and an empty cell is null. Only the clock is repaired. A trip's rows are in order of time, and a log is
cut into trips where its clock restarts or it pauses for over `TRIP_PAUSE_S`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import cast

import polars as pl

from fingerprint_dag.errors import InputError
from fingerprint_dag.schema import VEHICLE_CLASS
from fingerprint_dag.sources.erased import NOBODY, Erased, ErasedError
from fingerprint_dag.sources.refusals import UNREADABLE, stand_alone
from fingerprint_dag.sources.report import Finding, Part, SourceReport

Emit = Callable[[str, pl.DataFrame], None]

# The `class` column holds NGSIM's codes.
CLASS_CODES = {name: code for code, name in enumerate(VEHICLE_CLASS.categories, start=1)}
ATTRIBUTE = "attribute:"
OF_ERASED = "of_erased_people"
# Travel surveys end a trip at a stop of two to five minutes. The longer spares level crossings and jams.
TRIP_PAUSE_S = 300
_SLOWEST_RATE_HZ = 1  # below this, a driver's response to the car ahead falls between two rows
_MOST_PARTS = 100_000  # of one file
_MAY_NOT_BE_PLAIN = re.compile(r"[^ -~]|^ | $|\.0$")
_LOOK_ALIKES = {"\u00a0": " ", "\u202f": " ", "\u200b": "", "\ufeff": "", "\0": ""}


class BadContentError(InputError):
    """A cause and a remedy. Whoever knows the file's name puts it in front."""


class UnknownFormatError(BadContentError):
    """Nothing in the content looks like trajectories."""


class PartWriter:
    """Hands rows on, and keeps the counts that make the file's report."""

    def __init__(self, emit: Emit, erased: Erased = NOBODY) -> None:
        self._emit, self._erased = emit, erased
        self._erased_vehicles: dict[str, set[object]] = defaultdict(set)  # by part
        self._parts: dict[str, Part] = {}
        self._counts: dict[str, float] = {}
        self._notes: dict[str, str] = {}
        self._left_out: list[str] = []

    def write(self, part: Part, rows: pl.DataFrame) -> None:
        if (rows := self._without_erased(part, rows)).is_empty():
            return
        first, last = cast(int, rows["frame"].min()), cast(int, rows["frame"].max())
        count, clock = rows.height, part.clock
        before = self._parts.get(part.name)
        checksum = 0 if clock else ((before or part).checksum + int(rows.hash_rows().sum())) % 2**64
        if before:
            count, first, last = count + before.rows, min(first, before.first_frame), max(last, before.last_frame)
            if clock and before.clock:
                origins = {
                    "origin_ms": min(clock.origin_ms, before.clock.origin_ms),
                    "last_origin_ms": max(clock.last_origin_ms, before.clock.last_origin_ms),
                }
                clock = clock.model_copy(update=origins)
        else:
            require_few_parts(len(self._parts) + 1)
        totals = {"rows": count, "first_frame": first, "last_frame": last, "clock": clock, "checksum": checksum}
        self._parts[part.name] = part.model_copy(update=totals)
        self._emit(part.name, rows)

    def _without_erased(self, part: Part, rows: pl.DataFrame) -> pl.DataFrame:
        """A vehicle's driver may be named only in its first row."""
        if not self._erased.people or (drivers := driver_names(rows)) is None:
            return rows
        vehicles = self._erased_vehicles[part.name]
        theirs = drivers.is_in([name for name in drivers.unique() if name in self._erased])
        vehicles.update(rows["vehicle"].filter(theirs).unique())
        if not vehicles:
            return rows
        self.note_erased()
        rows = rows.filter(~pl.coalesce(theirs, pl.col("vehicle").is_in(vehicles)))
        return with_those_present(rows, {"leader": pl.when(~pl.col("leader").is_in(vehicles)).then("leader")})

    def note_erased(self) -> None:
        self.note(OF_ERASED, "Rows of people who were erased are left out. The file still holds them.")

    def count(self, measure: str, amount: float, note: str | None = None) -> None:
        if amount:
            self._counts[measure] = self._counts.get(measure, 0) + amount
            if note:
                self._notes[measure] = note

    def note(self, measure: str, note: str) -> None:
        self._counts[measure], self._notes[measure] = 1, note

    def leave_out(self, cause: str, after_table: int | None = None) -> None:
        """A trip or a member of an archive cannot be used. Rows of the tables that it began are taken back."""
        self._left_out.append(cause)
        if after_table is not None:
            self._parts = {name: part for name, part in self._parts.items() if part.table <= after_table}

    def keyed(self, rows: pl.DataFrame, *keys: str, usual: bool = False) -> pl.DataFrame:
        """The rows that say which vehicle and when. The others are a finding, unless they are `usual` in the format."""
        if not any(rows[key].has_nulls() for key in keys):
            return rows
        kept = rows.drop_nulls(keys)
        empty = rows.select(pl.all_horizontal(pl.all().is_null()).sum()).item()
        note = None if usual else "Rows with no vehicle or no time were dropped."
        self.count("dropped_no_vehicle_or_time", rows.height - kept.height - empty, note)
        return kept

    def report(self) -> SourceReport:
        parts = sorted(self._parts.values(), key=lambda part: part.name)
        if not parts and OF_ERASED in self._counts:
            raise ErasedError
        if self._left_out and not stand_alone(parts):
            raise BadContentError("\n".join(self._left_out))
        if not parts:
            raise BadContentError("it holds no rows with a vehicle and a time. Give a file with trajectories.")
        dropped = sum(count for measure, count in self._counts.items() if measure.startswith("dropped_"))
        return SourceReport(
            rows=sum(part.rows for part in parts) + int(dropped),
            simulated=all(part.conventions.simulated for part in parts),
            parts=parts,
            findings=[
                *(
                    Finding(measure=measure, value=count, note=self._notes.get(measure))
                    for measure, count in sorted(self._counts.items())
                ),
                *(
                    Finding(measure=UNREADABLE, value=1, note=self._erased.redact(f"Left out: {cause}"))
                    for cause in self._left_out
                ),
            ],
        )


def with_series(rows: pl.DataFrame, *columns: pl.Series) -> pl.DataFrame:
    """`with_columns` with no query, whose start costs a short trip as much as a whole step of its cleaning."""
    return pl.DataFrame(list({column.name: column for column in (*rows.get_columns(), *columns)}.values()))


def with_those_present(rows: pl.DataFrame, columns: Mapping[str, pl.Expr]) -> pl.DataFrame:
    """With new values for those of the columns that the rows have."""
    return rows.with_columns(**{name: values for name, values in columns.items() if name in rows.columns})


def plain_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """Text ids without spaces around them or the `.0` that pandas gives whole numbers."""
    rows = rows.with_columns(plain_names(rows[name]) for name in ("vehicle", "leader") if name in rows.columns)
    return rows.with_columns(pl.when(pl.col("vehicle") != "").then("vehicle"))


def plain_names(cells: pl.Series) -> pl.Series:
    """`plain_text` for a long column of few values."""
    distinct = cells.unique()
    if not any(name and _MAY_NOT_BE_PLAIN.search(name) for name in distinct):
        return cells
    plain = distinct.to_frame().select(plain_text(pl.first())).to_series()
    return cells.replace(distinct, plain)


def given_names(cells: pl.Series) -> pl.Series:
    """`plain_names`, with null where a cell is blank."""
    names = plain_names(cells)
    return nulled(names, names == "")


def driver_names(rows: pl.DataFrame) -> pl.Series | None:
    """Whom each row of a part names as its driver, if it has a column for that."""
    column = next((name for name in ("driver", f"{ATTRIBUTE}driver") if name in rows.columns), None)
    return given_names(rows[column]) if column else None


def nulled(cells: pl.Series, where: pl.Series) -> pl.Series:
    return cells.clone().scatter(where.arg_true(), None) if where.any() else cells


def plain_text(cells: pl.Expr) -> pl.Expr:
    """Text that looks the same is the same: copying from a page brings no-break spaces and unseen characters."""
    seen = cells.str.replace_many(_LOOK_ALIKES).str.strip_chars().str.normalize("NFC")
    return seen.str.replace(r"^(-?\d+)\.0$", "$1")


def require_few_parts(count: int) -> None:
    if count > _MOST_PARTS:
        raise BadContentError(
            f"its rows fall into more than {_MOST_PARTS:,} recordings, which is the limit. "
            "Check the columns that give the time, the frame and the site, or split the file."
        )


def require_rate(step_s: float) -> None:
    if step_s > 1.05 / _SLOWEST_RATE_HZ:
        raise BadContentError(
            f"it has a row every {step_s:g} s, which is too coarse: driving can be measured from "
            f"{_SLOWEST_RATE_HZ} Hz up. Check the unit of time, or export it again, best at 10 Hz."
        )
