"""Measure, on the user's own data, whether the score describes drivers rather than traffic."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from fingerprint_dag.drivers.observation.observe import Observations
from fingerprint_dag.drivers.reference.scores import SCORE, Reference
from fingerprint_dag.drivers.reference.trait_model import measure_reliability
from fingerprint_dag.drivers.reference.traits import FEWEST_VEHICLES, TRAITS
from fingerprint_dag.drivers.similar import match_scores, trait_values
from fingerprint_dag.drivers.validation.halves import SHORTEST_TRACK_S, impostor_pairs, score_halves
from fingerprint_dag.fingerprints.adaptation import recognise_halves
from fingerprint_dag.schema import VEHICLE_KEY, Recording, with_all_columns
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.stats.clusters import Codes, person_codes
from fingerprint_dag.stats.halves import Pairs, recognition
from fingerprint_dag.stats.intervals import correlation_interval, mean_interval
from fingerprint_dag.threads import RECORDINGS_AT_ONCE, map_ahead
from fingerprint_dag.trajectories.joining import join_recordings, member_of

VALIDATION = pl.Schema(
    {
        "measure": pl.String(),
        "value": pl.Float64(),
        "low": pl.Float64(),  # with `high`, a 95% interval over people, or vehicles where nobody is named
        "high": pl.Float64(),
        "vehicles": pl.Int64(),
        "note": pl.String(),
    }
)
# Halves are observed anew, which costs more than the whole did. So many vehicles give a correlation to about 0.03.
MOST_HALVED_VEHICLES = 2000
MOST_HALVED_RECORDINGS = 300
MOST_HALVED_LOG_S = 20 * 3600

Measure = tuple[str, float | None, float | None, float | None, int, str]  # a row of VALIDATION


def validate(
    recording: Callable[[int, pl.Expr], Recording],
    observations: Sequence[Observations],
    reference: Reference,
    drivers: pl.DataFrame,
    labels: pl.DataFrame,
    truth: pl.DataFrame | None,
    settings: ObservationSettings,
) -> pl.DataFrame:
    """One row a measure. Where the data cannot give one, its value is null and its note says why.

    `recording` loads those rows of the one at that index of `observations`.
    """
    drivers = with_label_and_speed(drivers, labels)
    measures = [
        *traffic_measures(drivers),
        *half_measures(*halve(recording, observations, reference, settings), reference),
        *planted_measures(drivers, observations, truth),
    ]
    return pl.DataFrame(measures, VALIDATION, orient="row")


def with_label_and_speed(drivers: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """Add `label`, the share of a driver's segments that are aggressive, and `speed`, which is the traffic's."""
    shares = labels.group_by(VEHICLE_KEY).agg(label=pl.col("aggressive").mean())
    return drivers.join(shares, on=VEHICLE_KEY, how="left", maintain_order="left").with_columns(
        speed="traffic_speed_mps"
    )


def traffic_measures(drivers: pl.DataFrame) -> list[Measure]:
    """Only where the traffic was seen: a vehicle's own speed is partly its driver's choice, and no stand-in for it."""
    speed, person, against = drivers["speed"], person_codes(drivers), "against the speed of the surrounding traffic"
    return [
        correlation("traffic_correlation", drivers[SCORE], speed, person, f"The score {against}"),
        correlation("label_traffic_correlation", drivers["label"], speed, person, f"The paper's label {against}"),
    ]


def halve(
    recording: Callable[[int, pl.Expr], Recording],
    observations: Sequence[Observations],
    reference: Reference,
    settings: ObservationSettings,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`score_halves` of the same share of every recording's long tracks, or of a random sample of very many trips."""
    recording_key = ["site", "recording"]
    long = pl.concat(
        one.vehicles.filter(pl.col("duration_s") >= SHORTEST_TRACK_S).select(
            *VEHICLE_KEY,
            "driver",
            "first_frame",
            "last_frame",
            table=index,
            log_s=pl.col("duration_s") * one.info.own_sensors,
        )
        for index, one in enumerate(observations)
    )
    recordings = long.group_by(recording_key).agg(pl.col("log_s").sum()).sort(recording_key)
    drawn = recordings[np.random.default_rng(0).permutation(recordings.height)[:MOST_HALVED_RECORDINGS]]
    drawn = drawn.filter(pl.col("log_s").cum_sum().shift(fill_value=0) < MOST_HALVED_LOG_S)
    long = long.join(drawn, recording_key, "semi", maintain_order="left")
    most = (pl.len() * min(MOST_HALVED_VEHICLES / max(long.height, 1), 1)).ceil()
    # Consecutive vehicles, so that each keeps its impostors.
    chosen = long.filter((pl.col("first_frame").rank("ordinal") <= most).over(recording_key))

    # Where no track is long enough, one recording still gives the empty tables their columns.
    tables = chosen["table"].unique().sort().to_list() or [0]

    def loaded() -> Iterator[Recording]:
        for index in tables:
            own = chosen.filter(table=index)
            # The context of a whole long recording would not fit in memory.
            rows = pl.col("frame") <= max(own["last_frame"], default=0) + settings.smoothing_frames
            if observations[index].info.joined and own.height:
                trips = recording(index, rows & pl.col("vehicle_id").is_in(own["vehicle_id"].implode()))
                yield from (member_of(trips, name) for name in own["recording"].unique(maintain_order=True))
            else:
                yield recording(index, rows)

    episodes = pl.concat(observations[index].following_episodes for index in tables)
    halves_of = partial(score_halves, chosen, episodes, reference, settings)
    halves = map_ahead(halves_of, join_recordings(loaded()), RECORDINGS_AT_ONCE)
    first, second = (pl.concat(half).sort(recording_key, maintain_order=True) for half in zip(*halves, strict=True))
    return first, second


def half_measures(first: pl.DataFrame, second: pl.DataFrame, reference: Reference) -> list[Measure]:
    pairs = impostor_pairs(second)
    match = partial(match_scores, reliabilities=np.array([value or 0 for value in reference.reliabilities.values()]))
    person, changed = person_codes(second), pl.select(pl.when(second["leader_changed"]).then(second[SCORE]))[:, 0]
    halves = f"from the first half of a track of {SHORTEST_TRACK_S} s or more, against that from the second"
    others = "The same, for drivers who followed different leaders in the two halves"
    picks = "picks a track's own second half over an impostor's at the same speed, time and lane"
    learnt = "The same by the distance between learnt fingerprints, which finds similar drivers"
    error = "Gap error over the second half of a track, simulated with"

    def by_traits(**replaced: float) -> NDArray:
        early, late = (trait_values(half.with_columns(**replaced)) for half in (first, second))
        return recognition(early, late, pairs, match)

    shares = {
        "": (by_traits(), f"How often a match of traits {picks}"),
        "_without_offset": (by_traits(lane_offset=0.0), "The same without the place in the lane"),
        "_context_only": (_recognition_by_context(first, second, pairs), "The same from speed and density alone"),
        "_nearest": (recognise_halves(second, pairs), learnt),
    }
    return [
        correlation("split_half", first[SCORE], second[SCORE], person, f"The score {halves}"),
        correlation("split_half_leader_changed", first[SCORE], changed, person, others),
        *(mean(f"reidentification{kind}", values, person, note, 1) for kind, (values, note) in shares.items()),
        mean("idm_own_error_m", second["own_idm_m"], person, f"{error} the driver's IDM from the first half"),
        mean("idm_pooled_error_m", second["pooled_idm_m"], person, f"{error} one IDM for all drivers"),
        *(
            # Not by rank: drivers who never change lane differ by trifles, which ranks would blow up.
            correlation(f"split_half_{name}", first[name], second[name], person, f"{label} {halves}", ranked=False)
            for name, label in ((trait.name, trait.label) for trait in TRAITS)
        ),
    ]


def _recognition_by_context(first: pl.DataFrame, second: pl.DataFrame, pairs: Pairs) -> NDArray:
    """Speed and density, shrunk and matched as traits are."""
    traffic = pl.concat(
        half.select("mean_speed_mps", "traffic_speed_mps", "density_per_km") for half in (first, second)
    )
    standard = traffic.select(((pl.all() - pl.all().mean()) / pl.all().std()).fill_nan(0).fill_null(0)).to_numpy()
    halves = np.stack(np.split(standard, 2))
    reliabilities = np.array([measure_reliability(column) for column in halves.T])
    early, late = halves * np.sqrt(reliabilities)
    return recognition(early, late, pairs, partial(match_scores, reliabilities=reliabilities))


def read_planted(files: Iterable[Path]) -> pl.DataFrame | None:
    """The rows of those of these files that exist. A freeway's name each vehicle, and a fleet's each driver."""
    schema = pl.Schema({"vehicle_id": pl.String, "driver": pl.String, "aggressiveness": pl.Float64})
    contents = [file.read_bytes() for file in files if file.is_file()]
    try:
        tables = [pl.read_csv(content, infer_schema=False) for content in contents]
        tables = [with_all_columns(table, schema).select(list(schema)).cast(schema) for table in tables]
    except pl.exceptions.PolarsError:
        return None  # some other truth.csv; the validation table says that there were no planted values
    tables = [table for table in tables if table["aggressiveness"].count()]
    return pl.concat(tables).unique(maintain_order=True) if tables else None


def planted_measures(
    drivers: pl.DataFrame, observations: Sequence[Observations], truth: pl.DataFrame | None
) -> list[Measure]:
    names = {"planted_correlation": SCORE, "label_planted_correlation": "label"}
    simulated = [one.vehicles.select(VEHICLE_KEY) for one in observations if one.info.simulated]
    if truth is None or not simulated:
        return [(name, None, None, None, 0, "Needs simulated data with its truth.csv.") for name in names]
    key = "driver" if "driver" in truth and truth["driver"].count() else "vehicle_id"
    # A name that occurs in two simulations cannot be matched.
    vehicles = pl.concat(simulated) if key == "driver" else pl.concat(simulated).unique(key, keep="none")
    planted = drivers.join(vehicles, on=VEHICLE_KEY, how="semi", maintain_order="left").join(
        truth.unique(key, keep="none").select(key, "aggressiveness"), on=key, maintain_order="left"
    )
    person, against = person_codes(planted), "against the aggressiveness that the simulation gave each driver"
    return [
        correlation(name, planted[column], planted["aggressiveness"], person, f"{what} {against}")
        for (name, column), what in zip(names.items(), ("The score", "The paper's label"), strict=True)
    ]


def correlation(name: str, one: pl.Series, other: pl.Series, person: Codes, note: str, ranked: bool = True) -> Measure:
    """Spearman's, or else Pearson's. Its interval, like the mean's, counts each person once."""
    pairs = pl.DataFrame({"one": one, "other": other, "person": person}).drop_nulls()
    count, people = pairs.height, pairs.drop_in_place("person").to_numpy()
    if count < FEWEST_VEHICLES:
        return _too_few(name, count, note)
    if min(column.n_unique() for column in pairs) == 1:
        return name, None, None, None, count, f"{note}: one of them is the same for every vehicle."
    value = np.corrcoef(pairs.select(pl.all().rank() if ranked else pl.all()).to_numpy().T)[0, 1]
    kind = "rank" if ranked else "linear"
    return name, *correlation_interval(value, people, ranked), count, f"{note} ({kind} correlation)."


def mean(name: str, values: ArrayLike, person: Codes, note: str, highest: float = np.inf) -> Measure:
    """Of values that cannot be negative."""
    known = ~np.isnan(values := np.asarray(values))
    if (count := int(known.sum())) < FEWEST_VEHICLES:
        return _too_few(name, count, note)
    value, low, high = mean_interval(values[known], person[known])
    return name, value, low and max(low, 0), high and min(high, highest), count, f"{note}."


def _too_few(name: str, vehicles: int, note: str) -> Measure:
    return name, None, None, None, vehicles, f"{note}: needs {FEWEST_VEHICLES} vehicles, and the data has {vehicles}."
