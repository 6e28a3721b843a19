"""Measure, on the user's own data, whether the score describes drivers rather than traffic."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.drivers.observation.observe import Observations
from fingerprint_dag.drivers.reference.comparison import FEWEST_VEHICLES, measure_reliability
from fingerprint_dag.drivers.reference.population import Reference
from fingerprint_dag.drivers.reference.traits import TRAIT_NAMES, TRAITS
from fingerprint_dag.drivers.similar import fingerprint_vectors, match_scores, trait_values
from fingerprint_dag.drivers.validation.halves import SHORTEST_PASSAGE_S, recognition, rival_pairs, score_halves
from fingerprint_dag.schema import VEHICLE_KEY, Recording
from fingerprint_dag.settings.observation import ObservationSettings

VALIDATION = pl.Schema(
    {
        "measure": pl.String(),
        "value": pl.Float64(),
        "low": pl.Float64(),  # with `high`, a 95% interval over vehicles
        "high": pl.Float64(),
        "vehicles": pl.Int64(),
        "note": pl.String(),
    }
)
MOST_HALVED_RECORDINGS = 3
MOST_HALVED_VEHICLES = 2500  # of each recording
Z = 1.96
SCORE = "aggressiveness_score"

Figure = tuple[str, float | None, float | None, float | None, int, str]


def validate(
    recording: Callable[[int], Recording],
    observations: Sequence[Observations],
    reference: Reference,
    drivers: pl.DataFrame,
    labels: pl.DataFrame,
    truth: pl.DataFrame | None,
    settings: ObservationSettings,
) -> pl.DataFrame:
    """One row a figure. Where the data cannot give one, its value is null and its note says why.

    `recording` loads the one at that index of `observations`.
    """
    drivers = with_label_and_speed(drivers, labels)
    figures = [
        *traffic_figures(drivers),
        *half_figures(*halve(recording, observations, reference, settings), reference),
        *_planted_figures(drivers, observations, truth),
    ]
    return pl.DataFrame(figures, VALIDATION, orient="row")


def with_label_and_speed(drivers: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """Add `label`, the share of a driver's segments that are aggressive, and `speed`: the traffic's, else their own."""
    shares = labels.group_by(VEHICLE_KEY).agg(label=pl.col("aggressive").mean())
    return drivers.join(shares, on=VEHICLE_KEY, how="left", maintain_order="left").with_columns(
        speed=pl.coalesce("traffic_speed_mps", "mean_speed_mps")
    )


def traffic_figures(drivers: pl.DataFrame) -> list[Figure]:
    speed = drivers["speed"]
    against = "against the speed of the surrounding traffic, or the vehicle's own where that is unknown"
    return [
        _correlation("traffic_correlation", drivers[SCORE], speed, f"The score {against}"),
        _correlation("label_traffic_correlation", drivers["label"], speed, f"The paper's label {against}"),
    ]


def halve(
    recording: Callable[[int], Recording],
    observations: Sequence[Observations],
    reference: Reference,
    settings: ObservationSettings,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`score_halves` of the recordings that have the most long passages."""

    def rank(index: int) -> tuple[int, str, str]:
        one = observations[index]
        return -int((one.vehicles["duration_s"] >= SHORTEST_PASSAGE_S).sum()), one.info.site, one.info.name

    halves = [
        score_halves(recording(index), observations[index], reference, settings, MOST_HALVED_VEHICLES)
        for index in sorted(range(len(observations)), key=rank)[:MOST_HALVED_RECORDINGS]
    ]
    return pl.concat(first for first, _ in halves), pl.concat(second for _, second in halves)


def half_figures(
    first: pl.DataFrame, second: pl.DataFrame, reference: Reference, counted: pl.Expr | bool = True
) -> list[Figure]:
    """The figures of the drivers that `counted` picks. Every driver serves as a rival."""
    pairs = rival_pairs(second)
    match = partial(match_scores, reliabilities=np.array([value or 0 for value in reference.reliabilities.values()]))
    centred = [trait_values(half.with_columns(lane_offset=0.0)) for half in (first, second)]
    second = second.with_columns(
        counted=counted,
        fingerprint=recognition(trait_values(first), trait_values(second), pairs, match),
        without_offset=recognition(centred[0], centred[1], pairs, match),
        context=_recognition_by_context(first, second, pairs),
        nearest=recognition(fingerprint_vectors(first), fingerprint_vectors(second), pairs),
    )
    first, second = first.filter(second["counted"]), second.filter("counted")
    changed = second["leader_changed"]
    halves = f"from the first half of a passage of {SHORTEST_PASSAGE_S} s or more, against that from the second"
    picks = "picks a passage's own second half over a rival's at the same speed, time and lane"
    error = "Gap error over the second half of a passage, simulated with"
    return [
        _correlation("split_half", first[SCORE], second[SCORE], f"The score {halves}"),
        _correlation(
            "split_half_leader_changed",
            first[SCORE].filter(changed),
            second[SCORE].filter(changed),
            "The same, for drivers who followed different leaders in the two halves",
        ),
        _mean("reidentification", second["fingerprint"], f"How often the first half's fingerprint {picks}", 1),
        _mean("reidentification_without_offset", second["without_offset"], "The same without the place in the lane", 1),
        _mean("reidentification_context_only", second["context"], "The same from speed and density alone", 1),
        _mean("reidentification_nearest", second["nearest"], "The same by the distance that finds similar drivers", 1),
        _mean("idm_own_error_m", second["own_idm_m"], f"{error} the driver's IDM from the first half"),
        _mean("idm_pooled_error_m", second["pooled_idm_m"], f"{error} one IDM for all drivers"),
        *(
            # Not by rank: drivers who never change lane differ by trifles, which ranks would blow up.
            _correlation(f"split_half_{name}", first[name], second[name], f"{trait.label} {halves}", ranked=False)
            for name, trait in zip(TRAIT_NAMES, TRAITS, strict=True)
        ),
    ]


def _recognition_by_context(first: pl.DataFrame, second: pl.DataFrame, pairs: NDArray[np.integer]) -> NDArray:
    """Speed and density, shrunk and matched as traits are."""
    traffic = pl.concat(
        half.select("mean_speed_mps", "traffic_speed_mps", "density_per_km") for half in (first, second)
    )
    standard = traffic.select(((pl.all() - pl.all().mean()) / pl.all().std()).fill_nan(0).fill_null(0)).to_numpy()
    halves = np.stack(np.split(standard, 2))
    reliabilities = np.array([measure_reliability(column) for column in halves.T])
    early, late = halves * np.sqrt(reliabilities)
    return recognition(early, late, pairs, partial(match_scores, reliabilities=reliabilities))


def _planted_figures(
    drivers: pl.DataFrame, observations: Sequence[Observations], truth: pl.DataFrame | None
) -> list[Figure]:
    names = {"planted_correlation": (SCORE, "The score"), "label_planted_correlation": ("label", "The paper's label")}
    simulated = [one.vehicles.select(VEHICLE_KEY) for one in observations if one.info.simulated]
    if truth is None or not simulated:
        return [(name, None, None, None, 0, "Needs simulated data with its truth.csv.") for name in names]
    # Planted values name only the vehicle, so an id that occurs in two simulations cannot be matched.
    vehicles, truth = (table.unique("vehicle_id", keep="none") for table in (pl.concat(simulated), truth))
    planted = drivers.join(vehicles, on=VEHICLE_KEY, how="semi", maintain_order="left").join(
        truth.select("vehicle_id", "aggressiveness"), on="vehicle_id", maintain_order="left"
    )
    return [
        _correlation(name, planted[column], planted["aggressiveness"], f"{what} against the planted aggressiveness")
        for name, (column, what) in names.items()
    ]


def _correlation(name: str, one: pl.Series, other: pl.Series, note: str, ranked: bool = True) -> Figure:
    """Spearman's, with Bonett and Wright's interval, or Pearson's with Fisher's."""
    pairs = pl.DataFrame({"one": one, "other": other}).drop_nulls()
    count = pairs.height
    if count < FEWEST_VEHICLES:
        return _too_few(name, count, note)
    if min(column.n_unique() for column in pairs) == 1:
        return name, None, None, None, count, f"{note}: one of them is the same for every vehicle."
    value = np.corrcoef(pairs.select(pl.all().rank() if ranked else pl.all()).to_numpy().T)[0, 1]
    middle = np.arctanh(np.clip(value, -1 + 1e-12, 1 - 1e-12))
    margin = Z * np.sqrt((1 + ranked * value**2 / 2) / (count - 3))
    note += " (rank correlation)." if ranked else " (linear correlation)."
    return name, value, np.tanh(middle - margin), np.tanh(middle + margin), count, note


def _mean(name: str, series: pl.Series, note: str, highest: float = np.inf) -> Figure:
    values = series.drop_nulls().drop_nans().to_numpy()
    if len(values) < FEWEST_VEHICLES:
        return _too_few(name, len(values), note)
    value, margin = values.mean(), Z * values.std(ddof=1) / np.sqrt(len(values))
    return name, value, max(value - margin, 0), min(value + margin, highest), len(values), f"{note}."


def _too_few(name: str, vehicles: int, note: str) -> Figure:
    return name, None, None, None, vehicles, f"{note}: needs {FEWEST_VEHICLES} vehicles, and the data has {vehicles}."
