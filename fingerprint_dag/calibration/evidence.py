"""Simulated driving set against real driving that was held out, and the copy of that which the home keeps."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from fingerprint_dag.atomic import replacing
from fingerprint_dag.calibration.driving import LONGEST_GAP_M, TIME_GAP, Simulated
from fingerprint_dag.drivers.observation.samples import SAMPLE_S
from fingerprint_dag.stats import Floats
from fingerprint_dag.stats.intervals import FEWEST_PEOPLE, Interval, Repeats, bootstrap
from fingerprint_dag.trajectories.traffic.context import MOVING_MPS
from fingerprint_dag.wording import counted

REAL, DEFAULT, POOLED, OURS = "real", "default", "pooled", "population"
DRIVERS = {REAL: "real", DEFAULT: "SUMO's default", POOLED: "one pooled driver", OURS: "the population"}
TESTS = {"replay": "behind the real leaders", "scenario": "on the recorded stretch"}
MEASURES = {
    "gap_error_m": "gap error (m)",
    "mean_speed_mps": "mean speed (m/s)",
    "median_time_gap_s": "median time gap (s)",
    "time_gap_ks": "time gaps (KS distance)",
    "accel_rms_mps2": "acceleration (RMS, m/s²)",
    "lane_changes_per_km": "lane changes per km",
    "collisions": "collisions",
}
EVIDENCE = pl.Schema(
    {
        **dict.fromkeys(("test", "measure", "drivers"), pl.String()),
        **dict.fromkeys(("value", "low", "high", "error", "error_low", "error_high"), pl.Float64()),
        "population_is": pl.String(),  # than these drivers: better, worse, or no different
        "vehicles": pl.Int64(),
    }
)
TIME_GAPS_S = np.geomspace(0.1, LONGEST_GAP_M / MOVING_MPS, 1000)  # the upper ends of the bins that they are counted in


def evidence_table(
    test: str, real: pl.DataFrame, simulated: Mapping[str, Simulated], people: np.ndarray | None = None
) -> pl.DataFrame:
    """Rows of EVIDENCE. Each sample belongs to a `unit`, which is a vehicle, and `people` says whose each is.

    `error` is the value less the real one. Intervals draw the same people from the real and the simulated driving.
    """
    tables = {REAL: real, **{name: driving.samples for name, driving in simulated.items()}}
    units = pl.concat(table["unit"] for table in tables.values()).unique().sort()
    sums = {name: _Sums(table, units) for name, table in tables.items()}
    person = units.to_numpy() if people is None else people[units.to_numpy()]

    def statistic(weights: Repeats) -> Floats:
        shares = sums[REAL].time_gap_shares(weights)
        return np.stack([each.measures(weights, shares) for each in sums.values()], axis=1)

    draws = bootstrap(statistic, person, seed=0)  # [draw, drivers, measure]
    if len(set(person)) < FEWEST_PEOPLE:
        draws = draws[:1]
    errors, rows = draws - np.nan_to_num(draws[:, :1]), []
    for column, measure in enumerate(list(MEASURES)[:-1]):
        for place, name in enumerate(tables):
            if np.isnan(draws[0, place, column]) or (name, measure) == (REAL, "time_gap_ks"):
                continue
            row = {"measure": measure, "drivers": name, **Interval.of_draws(draws[:, place, column])._asdict()}
            if name != REAL:
                row |= Interval.of_draws(errors[:, place, column]).columns("error")
            if name in (DEFAULT, POOLED) and len(draws) > 1:
                _, low, high = Interval.of_draws(np.abs(errors[:, place, column]) - np.abs(errors[:, -1, column]))
                row["population_is"] = _verdict(low or 0, high or 0)
            rows.append(row)
    crashes = {name: len(driving.collision_steps) for name, driving in simulated.items()}
    for name, number in crashes.items():
        verdict = None if name == OURS or number == crashes[OURS] == 0 else _verdict(*[number - crashes[OURS]] * 2)
        rows.append({"measure": "collisions", "drivers": name, "value": number, "population_is": verdict})
    return pl.DataFrame([{"test": test, "vehicles": real["unit"].n_unique(), **row} for row in rows], EVIDENCE)


def _verdict(least_gain: float, most_gain: float) -> str:
    return "better" if least_gain > 0 else "worse" if most_gain < 0 else "no different"


class _Sums:
    """What each unit's samples add up to, so that a draw of units is a product of matrices."""

    def __init__(self, samples: pl.DataFrame, units: pl.Series) -> None:
        unit, speed = np.searchsorted(units.to_numpy(), samples["unit"].to_numpy()), pl.col("speed_mps")
        unknown = pl.lit(None, pl.Float64)
        columns = samples.select(
            speed,
            # Over a second, as real speeds are smoothed.
            squared_accel=(speed.diff(2).over("vehicle") / (2 * SAMPLE_S)) ** 2,
            changes=pl.col("moved").abs() if "moved" in samples else unknown,
            squared_error=pl.col("gap_error_m") ** 2 if "gap_error_m" in samples else unknown,
            time_gap=TIME_GAP,
        ).cast(pl.Float64)
        *values, time_gaps = columns.to_numpy().T
        self.totals = np.transpose([np.bincount(unit, np.nan_to_num(each), len(units)) for each in values])
        self.counts = np.transpose([np.bincount(unit, ~np.isnan(each), len(units)) for each in values])
        self.time_gaps, known = np.zeros((len(units), len(TIME_GAPS_S))), ~np.isnan(time_gaps)
        np.add.at(self.time_gaps, (unit[known], np.searchsorted(TIME_GAPS_S[:-1], time_gaps[known])), 1)

    def time_gap_shares(self, weights: Repeats) -> Floats:
        counts = (weights @ self.time_gaps).cumsum(axis=1)
        return counts / counts[:, -1:]

    def measures(self, weights: Repeats, real_shares: Floats) -> Floats:
        """In the order of MEASURES. The gap error is the mean of the vehicles' root mean squares."""
        speed, squared_accel, changes, _ = ((weights @ self.totals) / (weights @ self.counts)).T
        errors, shares = np.sqrt(self.totals[:, -1] / self.counts[:, -1]), self.time_gap_shares(weights)
        return np.transpose(
            [
                (weights @ np.nan_to_num(errors)) / (weights @ np.isfinite(errors)),
                speed,
                TIME_GAPS_S[(shares < 0.5).sum(axis=1)] * shares[:, -1],
                np.abs(shares - real_shares).max(axis=1),
                np.sqrt(squared_accel),
                1000 * changes / (speed * SAMPLE_S),
            ]
        )


def title(evidence: pl.DataFrame) -> str:
    """Of one test."""
    return f"Held-out driving of {counted(evidence['vehicles'][0], 'vehicle')}, {TESTS[evidence['test'][0]]}"


def verdicts(evidence: pl.DataFrame) -> list[str]:
    """For each test and contender, a sentence on where the population does better, and where it does not."""
    sentences = []
    for (test, contender), rows in evidence.drop_nulls("population_is").group_by(
        "test", "drivers", maintain_order=True
    ):
        clauses = [
            f"{wording} in {', '.join(names)}"
            for verdict, wording in {"better": "better", "worse": "worse", "no different": "no better"}.items()
            if (names := [MEASURES[each].partition(" (")[0] for each in rows.filter(population_is=verdict)["measure"]])
        ]
        sentences.append(
            f"{TESTS[test].capitalize()}, against {DRIVERS[contender]}, the population is {'; '.join(clauses)}."
        )
    return sentences or ["There are too few drivers to tell whether the population is any better."]


def printed_rows(evidence: pl.DataFrame) -> list[list[str]]:
    """Of one test: each measure's name, and its value and interval for each of DRIVERS."""
    rows = []
    for (measure,), own in evidence.group_by("measure", maintain_order=True):
        cells = {
            name: f"{value:.0f}"
            if measure == "collisions"
            else f"{value:.2f}" + ("" if low is None else f" ({low:.2f} to {high:.2f})")
            for name, value, low, high in own["drivers", "value", "low", "high"].iter_rows()
        }
        rows.append([MEASURES[measure], *(cells.get(name, "") for name in DRIVERS)])
    return rows


def keep_evidence(file: Path, evidence: pl.DataFrame, population_piece: str) -> None:
    with replacing(file) as attempt:
        evidence.write_parquet(attempt, metadata={"population": population_piece})


def read_evidence(file: Path, population_piece: str) -> pl.DataFrame | None:
    """That of the last calibration, if it was of this population."""
    with suppress(OSError, pl.exceptions.PolarsError):
        content = file.read_bytes()
        if pl.read_parquet_metadata(content).get("population") == population_piece:
            return pl.read_parquet(content)
    return None
