"""From `ratings_file` to a rating for each vehicle that it names."""

from functools import partial
from pathlib import Path

import polars as pl

from fingerprint_dag.errors import InputError
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.settings.profiles import RatingSettings
from fingerprint_dag.sources.decoding.numbers import EMPTY_CELLS, BadCellError, convert, has_decimal_commas
from fingerprint_dag.sources.layout import Layout
from fingerprint_dag.sources.read import read_columns
from fingerprint_dag.wording import listed

MOST_CLASSES = 20
_listed = partial(listed, most=5)
IDS = (*VEHICLE_KEY, "driver")
LAYOUT = Layout(
    "a table of ratings",
    {
        "site": ["site"],
        "recording": ["recording"],
        "vehicle_id": ["vehicle_id", "vehicle"],
        "driver": ["driver", "driver_id"],
        "rating": ["rating"],
    },
    required=[["vehicle_id", "driver"], ["rating"]],
)
# One row is a rated vehicle. `rating` is a float where the ratings are numbers.
RATINGS = pl.Schema(dict.fromkeys(IDS, pl.String()) | {"of_person": pl.Boolean(), "rating": pl.String()})


def read_ratings(path: Path, settings: RatingSettings) -> pl.DataFrame:
    """The rows that have a rating: the columns of IDS, null where not given, and `rating`."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Check the ratings_file setting.")
    cells = read_columns(path, LAYOUT)
    # Our own CSV exports put an apostrophe before text that looks like a formula.
    text = pl.all().str.strip_chars().str.normalize("NFC").str.replace(r"^'([=+\-@])", "$1").replace("", None)
    rows = cells.select(text).with_columns(pl.lit(None, pl.String).alias(name) for name in IDS if name not in cells)
    spelt = pl.col("rating").str.to_lowercase()
    rows = rows.filter(~spelt.is_in([cell for cell in EMPTY_CELLS if cell not in ("none", "na")]))
    # Among numbers NA is a gap, as R writes one. Among classes it is one of them, such as "not aggressive".
    if (others := rows.filter(spelt != "na")).is_empty() or _mostly_numbers(others["rating"]):
        rows = others
    if rows.is_empty():
        raise InputError(f"{path}: no row has a rating. Fill in some, or unset ratings_file.")
    if (nameless := rows.filter(pl.col("vehicle_id").is_null(), pl.col("driver").is_null())).height:
        raise InputError(
            f"{path}: the rating {nameless['rating'][0]!r} is in a row with no vehicle_id or driver. "
            "Complete that row, or delete it."
        )
    return rows.select(*IDS, _typed(rows["rating"], settings, path))


def match_ratings(rows: pl.DataFrame, drivers: pl.DataFrame, name: str) -> tuple[pl.DataFrame, str | None]:
    """RATINGS, and a note on the rows that name nobody. A row with no `vehicle_id` rates all its driver's trips."""
    rows = rows.with_row_index("row").with_columns(of_person=pl.col("vehicle_id").is_null())
    known = drivers.select(name if name in drivers else pl.lit(None, pl.String).alias(name) for name in IDS)
    found = pl.concat(
        _candidates(rows.filter(of_person=of_person), known, key)
        for key, of_person in (("vehicle_id", False), ("driver", True))
    )
    agrees = (_plain("driver") == _plain("driver_given")).fill_null(True)
    if (wrong := found.filter(~agrees.any().over("row")).sort("row", *VEHICLE_KEY)).height:
        raise InputError(
            f"{name}: it gives {_named(wrong)[0]} the driver {wrong['driver_given'][0]}, and the trajectory files give "
            f"it {wrong['driver'][0]}. Correct that row."
        )
    found = found.filter(agrees).drop("driver_given")
    named = pl.when("of_person").then(pl.col("driver").n_unique().over("row")).otherwise(pl.len().over("row"))
    if (ambiguous := found.filter(named > 1).sort("row", *VEHICLE_KEY)).height:
        first = ambiguous.filter(row=ambiguous["row"][0])
        raise InputError(
            f"{name}: {_named(rows.filter(row=first['row'][0]))[0]} could be any of {first.height} vehicles "
            f"({_listed(_named(first))}). Give each such row its `site` and `recording`, as `drivers` has them."
        )
    if (disputed := found.filter(pl.col("rating").n_unique().over(VEHICLE_KEY) > 1).sort("row")).height:
        first = disputed.join(disputed.head(1), VEHICLE_KEY, "semi", maintain_order="left")
        values = " and ".join(map(str, first["rating"].unique(maintain_order=True)))
        raise InputError(
            f"{name}: {_named(rows.filter(row=first['row'][0]))[0]} is rated {values}. "
            "Keep one rating for each, such as the raters' mean."
        )
    unmatched = _named(rows.join(found, "row", "anti").sort("row"))
    if found.is_empty():
        key = "driver" if rows["of_person"].all() else "vehicle_id"
        have = known[key].drop_nulls().unique(maintain_order=True).to_list()
        raise InputError(
            f"{name}: none of its rows ({_listed(unmatched)}) names a studied vehicle. "
            + (f"In `drivers`, {key} is {_listed(have)}." if have else "The trajectory files name no drivers.")
        )
    vehicles = found.sort(*VEHICLE_KEY, "row").unique(VEHICLE_KEY, keep="first", maintain_order=True)
    note = f"{len(unmatched):,} of the ratings name no studied vehicle, and are left out: {_listed(unmatched)}."
    return vehicles.drop("row"), note if unmatched else None


def _plain(column: str) -> pl.Expr:
    return pl.col(column).str.normalize("NFC").str.to_lowercase().str.replace(r"^(-?\d+)\.0$", "$1")


def _candidates(rows: pl.DataFrame, known: pl.DataFrame, key: str) -> pl.DataFrame:
    """Each row with the vehicles that fit its `key` and place. Letter case counts only where it tells them apart."""
    parts = []
    places = ("site", "recording")
    for given, some in rows.group_by(pl.col(places).is_not_null().name.prefix("has_")):
        on = [_plain(name) for name in (key, *(place for place, has in zip(places, given, strict=True) if has))]
        parts.append(known.join(some, on=on, suffix="_given"))
    if not parts:
        return known.clear().hstack(rows.clear().select("row", "of_person", "rating", driver_given="driver"))
    exact = pl.col(key) == pl.col(f"{key}_given")
    found = pl.concat(parts).filter(exact | ~exact.any().over("row"))
    return found.select(*IDS, "row", "of_person", "rating", "driver_given")


def _named(rows: pl.DataFrame) -> list[str]:
    who = pl.coalesce("vehicle " + pl.col("vehicle_id"), "driver " + pl.col("driver"))
    where = pl.concat_str("site", "recording", separator=" ", ignore_nulls=True).replace("", None)
    return rows.select(pl.concat_str(who, where, separator=" in ", ignore_nulls=True)).to_series().to_list()


def _mostly_numbers(cells: pl.Series) -> bool:
    return cells.str.contains(r"^[-+−]?[\d.,]+$").sum() > len(cells) / 2


def _has_decimal_commas(cells: pl.Series, path: Path) -> bool:
    """Where no cell settles whether 2,333 is a fraction, semicolons between the columns do."""
    doubtful = cells.filter(cells.str.contains(r"^[-+]?\d+,\d{3}$"))
    if doubtful.is_empty() or has_decimal_commas(cells, in_doubt=True) == has_decimal_commas(cells, in_doubt=False):
        return has_decimal_commas(cells, in_doubt=False)
    if path.suffix.lower() in (".csv", ".txt") and b";" in path.read_bytes().partition(b"\n")[0]:
        return True
    raise InputError(
        f"{path}: the comma in the rating {doubtful[0]} may mark decimals or thousands. "
        "Write the ratings with a decimal point, and with no thousands separator."
    )


def _typed(cells: pl.Series, settings: RatingSettings, path: Path) -> pl.Series:
    """Numbers or classes. Two distinct numbers, such as 0 and 1, are two classes."""
    try:
        numbers = convert(cells, pl.Float64(), _has_decimal_commas(cells, path))
    except BadCellError as error:
        if settings.rating_kind == "numbers" or (settings.rating_kind == "auto" and _mostly_numbers(cells)):
            raise InputError(f"{path}: {error} If the ratings are classes, set rating_kind=classes.") from None
        # A class keeps its commonest spelling.
        spelling = pl.col("rating").mode().max().over(pl.col("rating").str.to_lowercase())
        classes = cells.to_frame().select(spelling).to_series()
    else:
        if numbers.has_nulls():
            raise InputError(f"{path}: the rating {cells.filter(numbers.is_null())[0]!r} is no finite number.")
        if settings.rating_kind == "numbers" or (settings.rating_kind == "auto" and numbers.n_unique() > 2):
            return numbers
        classes = convert(numbers, pl.String())
    if classes.n_unique() > MOST_CLASSES:
        raise InputError(
            f"{path}: the ratings are {classes.n_unique():,} different texts, and at most {MOST_CLASSES} classes "
            "are learnt. Merge some, or give numbers."
        )
    return classes
