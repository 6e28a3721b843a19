"""The figures of docs/evidence.md: how well the score finds what is known about drivers.

python -m benchmarks.score [--data FOLDER] [planted traffic intervals lone real acc bad_cells]
"""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtr
from sklearn.metrics import roc_auc_score

from fingerprint_dag.behaviour.labels import LabelRule
from fingerprint_dag.behaviour.measure import measure
from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.reference.scores import Reference, fit_reference
from fingerprint_dag.drivers.validation.validate import SCORE, validate, with_label_and_speed
from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.schema import FRAME_RATE_HZ, Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.simulation.freeway import CONGESTED, FAST, FREE, STOP_AND_GO, Traffic
from fingerprint_dag.sources.simulation.run import simulate_tables
from fingerprint_dag.trajectories.load import load_recordings

SETTINGS = Settings(max_speed_mps=70)
SEEDS = (101, 102, 103, 104, 105)  # the method was tuned on 0 to 3
VEHICLES = 1200
BAD_CELLS = 200

Figures = dict[str, Any]
Section = Callable[[Path], Figures]


@cache
def simulated(seed: int, traffic: Traffic = STOP_AND_GO) -> tuple[Recording, pl.DataFrame]:
    rows, truth = simulate_tables(VEHICLES, seed, lambda _: None, traffic)
    ((recording, _),) = load_recordings(rows, SETTINGS)
    return recording, truth.cast({"vehicle_id": pl.String})


def scores(recordings: list[Recording], reference: Reference | None = None) -> pl.DataFrame:
    """Under this reference, or one fitted to the recordings themselves."""
    observations = [observe(recording, SETTINGS) for recording in recordings]
    reference = reference or fit_reference(observations, SETTINGS)
    return pl.concat([reference.score(one).hstack(one.vehicles[:, 3:]) for one in observations], how="diagonal_relaxed")


def rank_correlation(table: pl.DataFrame, one: str, other: str = "aggressiveness") -> float:
    return table.drop_nulls([one, other]).select(pl.corr(one, other, method="spearman")).item()


def coverage(planted: pl.DataFrame) -> float:
    percentile = pl.lit(pl.Series(100 * ndtr(planted["aggressiveness"].to_numpy())))
    return planted.select(percentile.is_between("score_low", "score_high").mean()).item()


def planted(data: Path) -> Figures:
    """Rank correlation with planted aggressiveness, each seed fitted on itself."""
    figures, labelled = {}, []
    for seed in SEEDS:
        recording, truth = simulated(seed)
        segments = measure(recording, SETTINGS).segments
        labels = LabelRule.fit(segments, SETTINGS).table(segments)
        table = with_label_and_speed(scores([recording]), labels).join(truth, on="vehicle_id")
        figures[f"seed {seed}"] = rank_correlation(table, SCORE)
        labelled.append(rank_correlation(table, "label"))
    return figures | {"mean": np.mean(list(figures.values())), "the paper's label": np.mean(labelled)}


def traffic(data: Path) -> Figures:
    """The same drivers in free and in congested traffic, under a model of other drivers in stop-and-go."""
    reference = fit_reference([observe(simulated(SEEDS[0])[0], SETTINGS)], SETTINGS)
    figures: Figures = {}
    for seed in SEEDS[1:3]:
        free, congested = (scores([simulated(seed, kind)[0]], reference) for kind in (FREE, CONGESTED))
        both = free.drop_nulls(SCORE).join(congested.drop_nulls(SCORE), on="vehicle_id")
        figures |= {
            f"seed {seed}, drivers": both.height,
            f"seed {seed}, free speed": both["mean_speed_mps"].mean(),
            f"seed {seed}, congested speed": both["mean_speed_mps_right"].mean(),
            f"seed {seed}, difference": (both[SCORE] - both[f"{SCORE}_right"]).mean(),
            f"seed {seed}, agreement": rank_correlation(both, SCORE, f"{SCORE}_right"),
        }
    return figures


def cut(recording: Recording, seconds: int) -> Recording:
    """Only the middle of each long enough track is studied. The rest stays as surrounding traffic."""
    frames = seconds * FRAME_RATE_HZ
    part = ((pl.int_range(pl.len()) - (pl.len().cast(int) - frames) // 2) // frames).clip(-1, 1).over("vehicle_id")
    studied = pl.col("studied") & (part == 0) & (pl.len().over("vehicle_id") >= frames)
    track = pl.struct("track", part=part).rle_id()
    return replace(recording, frames=recording.frames.with_columns(studied=studied, track=track))


def intervals(data: Path) -> Figures:
    """The share of planted percentiles inside the 90% interval, each case fitted on itself."""
    cases = {
        "stop-and-go, 10 s": (STOP_AND_GO, 10),
        "stop-and-go, whole": (STOP_AND_GO, None),
        "congested, 60 s": (CONGESTED, 60),
        "free, whole": (FREE, None),
        "fast, 10 s": (FAST, 10),
    }
    figures: Figures = {}
    for name, (kind, seconds) in cases.items():
        runs = [simulated(seed, kind) for seed in SEEDS[1:3]]
        table = pl.concat(
            scores([cut(recording, seconds) if seconds else recording]).join(truth, on="vehicle_id")
            for recording, truth in runs
        )
        figures |= {
            f"{name}, coverage": coverage(table),
            f"{name}, correlation": rank_correlation(table, SCORE),
            f"{name}, median seconds": table["duration_s"].median(),
            f"{name}, scored": table[SCORE].count() / table.height,
        }
    return figures


def lone(data: Path) -> Figures:
    """200 cars, a minute apart on one road, whose speed wanders by 3% about the one that each chose."""
    random = np.random.default_rng(SEEDS[0])
    chosen, time = 28 * random.lognormal(0, 0.1, (200, 1)), np.arange(400) / FRAME_RATE_HZ
    speed = chosen * (1 + 0.03 * np.sin(time / random.uniform(2, 8, (200, 1)) + random.uniform(0, 7, (200, 1))))
    car = np.repeat(np.arange(200), len(time))
    position = speed.cumsum(axis=1) / FRAME_RATE_HZ + random.normal(0, 0.05, speed.shape)
    rows = pl.DataFrame({"car": car, "t": 60 * car + np.tile(time, 200), "x": position.ravel()})
    settings = Settings(column_map={"vehicle": "car", "time": "t", "position": "x"})
    table = scores([recording for recording, _ in load_recordings(rows, settings)])
    return {
        "chosen speed": rank_correlation(table.with_columns(v=chosen[table["vehicle_id"].cast(int), 0]), SCORE, "v")
    }


def real(data: Path) -> Figures:
    """The validation table of the NGSIM pieces."""
    pieces = {"US-101": sorted(data.glob("ngsim/us101_*.csv")), "I-80": list(data.glob("ngsim/i80_*.parquet"))}
    figures: Figures = {}
    for name, files in pieces.items():
        ((recording, _),) = load_recordings(files, Settings())
        observations, segments = observe(recording, SETTINGS), measure(recording, SETTINGS).segments
        reference, labels = fit_reference([observations], SETTINGS), LabelRule.fit(segments, SETTINGS).table(segments)
        drivers = reference.describe(observations)
        table = validate(lambda *_, whole=recording: whole, [observations], reference, drivers, labels, None, SETTINGS)
        for row in table.drop_nulls("low").iter_rows(named=True):
            label = f"{name}, {row['measure']} ({row['low']:.2f} to {row['high']:.2f}; {row['vehicles']} cars)"
            figures[label] = row["value"]
        figures |= {f"{name}, weight of {trait}": weight for trait, weight in reference.weights.items() if weight}
        figures |= {f"{name}, {style.name}": style.share for style in reference.styles}
        figures |= {f"{name}, typical IDM parameter {n}": value for n, value in enumerate(reference.pooled_idm, 1)}
        figures |= {f"{name}, has {column}": drivers[column].count() for column in drivers.columns if "idm" in column}
    return figures


def acc(data: Path) -> Figures:
    """OpenACC from speed and gap alone: the area under the ROC curve, short against long cruise-control setting."""
    kept = {"vehicle_id", "frame", "track", "studied", "direction", "speed_mps", "gap_m"}
    recordings = [
        replace(one, frames=one.frames.with_columns(pl.when(False).then(pl.exclude(kept))))
        for one, _ in load_recordings([data / "openacc"], SETTINGS)
    ]
    followers = scores(recordings).filter(pl.col("distance_setting").is_in(["S", "L"]), pl.col("following_s") > 0)
    figures: Figures = {"trips": followers.height, "scored": followers[SCORE].count()}
    for track in ("", "handling", "dynamic"):
        trips = followers.filter(pl.col("recording").str.starts_with(track)).drop_nulls(SCORE)
        short = trips["distance_setting"] == "S"
        figures[f"{track or 'both tracks'}"] = roc_auc_score(short, trips[SCORE])
        figures[f"{track or 'both tracks'}, by median time gap"] = roc_auc_score(short, -trips["median_time_gap_s"])
    return figures


def bad_cells(data: Path, count: int = BAD_CELLS) -> Figures:
    """How the scores of a real file correlate with their own after one cell is spoilt."""
    rows = pl.read_csv(data / "ngsim" / "us101_first_two_minutes.csv", infer_schema=False)
    random, values = np.random.default_rng(SEEDS[0]), ["-9999", "9999", "0", "-1", "1e9", "", "nan", "x"]
    cells = [
        (int(random.integers(rows.height)), random.choice(rows.columns), random.choice(values)) for _ in range(count)
    ]

    def scored(table: pl.DataFrame) -> pl.DataFrame:
        with tempfile.TemporaryDirectory() as folder:
            table.write_csv(file := Path(folder) / "rows.csv")
            return scores([one for one, _ in load_recordings([file], Settings())]).drop_nulls(SCORE)

    clean, correlations, refused = scored(rows), [], 0
    for row, column, value in [(30_000, "Local_Y", "-9999"), *cells[1:]]:
        try:
            both = clean.join(scored(rows.with_columns(rows[column].clone().scatter(row, str(value)))), on="vehicle_id")
        except FingerprintError:
            refused += 1
        else:
            correlations.append(both.select(pl.corr(SCORE, f"{SCORE}_right")).item())
    return {"lowest": min(correlations), "median": np.median(correlations), "refused": refused}


def section_parser(description: str | None, sections: Sequence[Section]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", default=[section.__name__ for section in sections])
    parser.add_argument("--data", type=Path, help="the folder of the tests' real data")
    return parser


def print_sections(sections: Sequence[Section], arguments: argparse.Namespace) -> None:
    named = {section.__name__: section for section in sections}
    for name in arguments.sections:
        print(named[name].__doc__)
        for label, value in named[name](arguments.data).items():
            print(f"  {label}: {value:.4g}", flush=True)


if __name__ == "__main__":
    SECTIONS = planted, traffic, intervals, lone, real, acc, bad_cells
    print_sections(SECTIONS, section_parser(__doc__, SECTIONS).parse_args())
