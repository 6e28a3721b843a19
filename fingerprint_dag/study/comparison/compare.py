"""Groups of the `drivers` table against a baseline, measure by measure."""

import difflib
from collections.abc import Sequence
from typing import Any

import polars as pl
import polars.selectors as cs

from fingerprint_dag.drivers.observation.events import EVENT_KINDS
from fingerprint_dag.errors import TooLittleDataError, UsageError
from fingerprint_dag.stats.intervals import ALPHA
from fingerprint_dag.study.comparison.adjustment import ADJUSTED, adjustment_notes, road_levels
from fingerprint_dag.study.comparison.design import Design
from fingerprint_dag.study.comparison.estimate import Difference, estimate, simultaneous_alpha
from fingerprint_dag.study.comparison.ratio import rate_ratio
from fingerprint_dag.wording import listed

MOST_GROUPS = 50
RAW = ("mean_speed_mps", "traffic_speed_mps", "median_time_gap_s", "idm_time_gap_s", "aggressive_probability")
COMPARISON = pl.Schema(
    dict.fromkeys(("measure", "group", "baseline"), pl.String())
    | dict.fromkeys(("difference", "low", "high", "effect_size"), pl.Float64())
    | {"units": pl.Int64(), "unit": pl.String()}
    | dict.fromkeys(("single_low", "single_high", "effect_low", "effect_high"), pl.Float64())
    | dict.fromkeys(("group_mean", "baseline_mean"), pl.Float64())
    | dict.fromkeys(("design", "note"), pl.String())
)
RATIOS = pl.Schema(dict.fromkeys(("rate_ratio", "ratio_low", "ratio_high"), pl.Float64()))
EXPOSURES = {kind.rate: kind.exposure for kind in EVENT_KINDS} | {"lane_change_per_km": "distance_km"}


def compare(
    drivers: pl.DataFrame,
    by: str,
    baseline: object = None,
    pair: str | None = None,
    groups: Sequence[object] = (),
    measures: Sequence[str] = (),
) -> pl.DataFrame:
    """A row for each measure and each group other than the baseline. `low` and `high` hold for all rows at once."""
    by, pair = _column(drivers, by), pair and _column(drivers, pair)
    if by == pair:
        raise UsageError(f"{by} cannot give both the groups and the pairs: a pair has vehicles in both groups.")
    drivers = drivers.with_columns(pl.lit("").alias(name) for name in ("site", "recording") if name not in drivers)
    measures = _measures(drivers, measures, by)
    drivers = drivers.drop_nulls(pair or [])
    labels, roads = _labels(drivers[by]), road_levels(drivers)
    reference, others = _groups(labels, by, baseline, groups)
    if pair:
        others = _paired(drivers[pair], labels, by, reference, others)
    # Šidák's correction shares the chance of a miss between the groups.
    alpha = 1 - (1 - ALPHA) ** (1 / len(others))
    rows = []
    for group in others:
        chosen = labels.is_in([reference, group]).fill_null(False)
        both, in_group = drivers.filter(chosen), (labels.filter(chosen) == group).to_numpy()
        design, notes = Design.of(both, in_group, pair), adjustment_notes(both, in_group, roads.filter(chosen))
        estimates = {name: estimate(both[name].cast(pl.Float64).to_numpy(), design) for name in measures}
        each = simultaneous_alpha([one for one in estimates.values() if one], alpha)
        shared = {"group": group, "baseline": reference, "unit": design.unit, "design": design.description}
        rows += [
            {
                "measure": name,
                **shared,
                "note": one and notes.get(name),
                **_numbers(one, each),
                **_ratio(both, name, design, each),
            }
            for name, one in estimates.items()
        ]
    return pl.DataFrame(rows, {**COMPARISON, **RATIOS}).fill_nan(None)


def _paired(pairs: pl.Series, labels: pl.Series, by: str, reference: str, others: list[str]) -> list[str]:
    """The groups that make a pair with the baseline. In a fleet, some weeks share no driver with it."""
    shared = set(labels.filter(pairs.is_in(pairs.filter(labels == reference).implode())))
    if not (paired := [group for group in others if group in shared]):
        raise TooLittleDataError(
            f"No {pairs.name} occurs with both {by} {reference} and {by} {listed(others, 3, 'or')}, so they make no "
            "pair. Pair by another column, choose another baseline, or compare without pairs."
        )
    return paired


def _ratio(rows: pl.DataFrame, measure: str, design: Design, alpha: float) -> dict[str, float | None]:
    if EXPOSURES.get(measure, "") not in rows:
        return {}
    rates, distances = (rows[name].cast(pl.Float64).to_numpy() for name in (measure, EXPOSURES[measure]))
    return ratio.columns(alpha) if (ratio := rate_ratio(rates, distances, design)) else {}


def _numbers(one: Difference | None, alpha: float) -> dict[str, Any]:
    if one is None:
        return {"units": 0}
    difference, margin, single = one.value, one.margin(alpha), one.margin(ALPHA)
    deviation = one.deviation if one.deviation and one.units > 1 else float("nan")
    return {
        "difference": difference,
        "low": difference - margin,
        "high": difference + margin,
        "effect_size": difference / deviation,
        "units": one.units,
        "single_low": difference - single,
        "single_high": difference + single,
        "effect_low": (difference - margin) / deviation,
        "effect_high": (difference + margin) / deviation,
        "group_mean": one.group_mean,
        "baseline_mean": one.baseline_mean,
    }


def _measures(drivers: pl.DataFrame, asked: Sequence[str], by: str) -> list[str]:
    numeric = drivers.select(cs.numeric() | cs.boolean()).columns
    if not asked:
        usual = [*ADJUSTED, *RAW, *(name for name in numeric if name.endswith("_per_km"))]
        if not (found := [name for name in usual if name in numeric and name != by]):
            raise UsageError("The table has none of the measures of a `drivers` table. Name the columns to compare.")
        return found
    chosen = list(dict.fromkeys(_column(drivers, name) for name in asked))
    if text := [name for name in chosen if name not in numeric]:
        raise UsageError(f"{text[0]} is not a column of numbers, so it has no mean to compare.")
    return chosen


def _labels(column: pl.Series) -> pl.Series:
    """Groups as text, with null for an empty cell."""
    text = column.fill_nan(None) if column.dtype.is_float() else column
    return text.cast(pl.String).str.strip_chars().str.replace(r"^(-?\d+)\.0$", "$1").replace("", None)


def _groups(labels: pl.Series, by: str, baseline: object, asked: Sequence[object]) -> tuple[str, list[str]]:
    """The baseline, and the other groups. Numbers sort as numbers."""
    values = labels.drop_nulls().unique().sort()
    if not (numbers := values.cast(pl.Float64, strict=False)).has_nulls():
        values = values.gather(numbers.arg_sort())
    known = values.to_list()

    def find(value: object) -> str:
        if found := _match(str(value).strip().removesuffix(".0"), known) or _match(str(value), known):
            return found
        raise UsageError(f"No vehicle has {by} {str(value)!r}. Its values are {listed(known, 20)}.")

    chosen = sorted(set(map(find, asked)), key=known.index) or known
    reference = find(baseline) if baseline is not None else (chosen if len(chosen) > 1 else known or [""])[0]
    others = [value for value in chosen if value != reference]
    if not others:
        has = f"only the value {reference!r}" if known else "no values"
        raise TooLittleDataError(f"A comparison needs two groups, and {by} has {has} among the vehicles compared.")
    if len(others) >= MOST_GROUPS:
        raise UsageError(
            f"{by} has {len(chosen):,} values, and at most {MOST_GROUPS} groups are compared. "
            "Name the groups that you want, or choose a column with fewer values."
        )
    return reference, others


def _column(drivers: pl.DataFrame, name: str) -> str:
    if found := _match(name, drivers.columns):
        return found
    close = difflib.get_close_matches(name.lower(), drivers.columns, n=1)
    kinds = drivers.select(~cs.float()).columns
    hint = f"Did you mean {close[0]}?" if close else f"Those that can make groups are {listed(kinds, 20)}."
    raise UsageError(
        f"The drivers table has no column {name!r}. {hint} The `attributes` setting adds your own columns."
    )


def _match(text: str, choices: Sequence[str]) -> str | None:
    """The choice that is this text or, failing that, the only one that differs from it in case."""
    alike = [choice for choice in choices if choice.casefold() == text.casefold()]
    return text if text in alike else alike[0] if len(alike) == 1 else None
