"""The figures of docs/evidence.md for logs that show no other traffic.

python -m benchmarks.own_motion [--data FOLDER] [fleet chicago elsewhere] [--renew]
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.score import Figures, coverage, print_sections, rank_correlation, section_parser
from fingerprint_dag.drivers.explain import person_reasons
from fingerprint_dag.drivers.observation.observe import Observations, observe
from fingerprint_dag.drivers.people import pool_trips
from fingerprint_dag.drivers.reference.basis import OWN_MOTION
from fingerprint_dag.drivers.reference.evidence import Evidence
from fingerprint_dag.drivers.reference.peers import BUILT_IN_FILE, Peers
from fingerprint_dag.drivers.reference.scores import SCORE, Reference, fit_reference
from fingerprint_dag.drivers.reference.traits import TRAITS
from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.sample.fleet import Fleet
from fingerprint_dag.trajectories.joining import join_recordings
from fingerprint_dag.trajectories.load import load_recordings

SETTINGS = Settings()
SEEDS = (101, 102, 103, 104, 105)  # the method was developed on 0 to 9
HELD_OUT = ["4107032_1", "4108468_2", "4111928_1", "4118093_1"]  # every second Chicago car with several days
SHORTEST_TRIP_S = 300
SLIGHTEST_PLANTED = 0.25  # in standard deviations from the fleet's mean; nearer to it, a driver has no habit
HABITS = {
    "acceleration_intensity": "pulling_away",
    "braking_intensity": "braking",
    "cornering": "cornering_planted",
    "relative_speed": "speed",
    "cruising_speed": "speed",
}
LOGGER_SPREAD = 0.1  # smoothing a real log over a second or two lowers the logarithm of its peaks by about this
CREDIT = (
    "22 household cars of the Chicago Metropolitan Agency for Planning's travel survey of 2007, "
    "as published in NREL's FASTSim (Apache-2.0)"
)
BY_FOLDER = {"name_pattern": "{driver}/*"}
REAL = {
    "chicago": ("*/*.gz", {"time": "timestamp", "speed": "speed_mph"}, BY_FOLDER),
    "obd": ("*.gz", {"time": "Time", "speed": "Vehicle Speed Sensor"}, {}),
    "quito": ("*/*", {"time": "time", "speed": "speed"}, BY_FOLDER | {"map_speed_unit": "km/h"}),
    "curitiba": ("*.csv", {"driver": "DRIVER", "recording": "ID", "time": "PR", "speed": "SPD_KMH"}, {}),
}

Logs = list[Observations]


def observed(files: list[Path], settings: Settings) -> Logs:
    recordings = join_recordings(recording for recording, _ in load_recordings(files, settings))
    return [observe(recording, settings) for recording in recordings]


def real(data: Path, name: str) -> Logs:
    """From speed alone."""
    pattern, columns, others = REAL[name]
    return observed(sorted((data / name).glob(pattern)), Settings(column_map=columns, **others))


def simulated(fleet: Fleet) -> Logs:
    with tempfile.TemporaryDirectory() as folder:
        fleet.write(Path(folder))
        return observed([Path(folder)], SETTINGS)


def speed_alone(logs: Logs) -> Logs:
    unseen = pl.when(False).then(pl.col("sideways_mps2", "speed_limit_mps"))
    return [replace(one, samples=one.samples.with_columns(unseen)) for one in logs]


def scored(logs: Logs, reference: Reference) -> pl.DataFrame:
    return pl.concat(map(reference.describe, logs), how="diagonal_relaxed")


def follows_speed(trips: pl.DataFrame) -> float:
    """The correlation, within people, of a long trip's score with its mean speed."""
    long = trips.filter(pl.col("duration_s") >= SHORTEST_TRIP_S).drop_nulls(SCORE)
    both = pl.col(SCORE, "mean_speed_mps")
    return long.select(both - both.mean().over("driver")).select(pl.corr(SCORE, "mean_speed_mps")).item()


def against_planted(logs: Logs, truth: pl.DataFrame) -> Figures:
    reference = fit_reference(logs, SETTINGS)
    trips = scored(logs, reference)
    people = pool_trips(trips, ["driver"], reference).join(truth, "driver", suffix="_planted")
    figures = {
        "rank correlation": rank_correlation(people, SCORE),
        "people inside their interval": coverage(people),
        "trips inside theirs": coverage(trips.drop_nulls(SCORE).join(truth, "driver")),
        "score with a trip's mean speed": follows_speed(trips),
        "score with liking for motorways": rank_correlation(people, SCORE, "motorway_liking"),
    }
    reasons, agreement = [" ".join(person_reasons(person, reference)) for person in people.to_dicts()], []
    for trait in TRAITS:
        if trait.name in HABITS and people[trait.name].count():
            habit = people[HABITS[trait.name]]
            figures[trait.name] = rank_correlation(people, trait.name, habit.name)
            sides = np.array([(trait.high in own) - (trait.low in own) for own in reasons])
            agreement += list((sides * (habit - habit.mean()).to_numpy())[sides != 0])
    return figures | {
        "reasons": len(agreement),
        "reasons on the wrong side of the mean": np.count_nonzero(np.less(agreement, 0)),
        "reasons against a habit": np.count_nonzero(np.less(agreement, -SLIGHTEST_PLANTED)),
    }


def fleet(data: Path) -> Figures:
    """Simulated fleets of 60 drivers and 600 trips, each its own reference: the mean over seeds, and the lowest."""
    rows = []
    for seed in SEEDS:
        logs, truth = simulated(planted := Fleet(drivers=60, trips=600, seed=seed)), planted.planted()
        for signals, given in (("all signals", logs), ("speed alone", speed_alone(logs))):
            rows += [(f"{signals}, {name}", value) for name, value in against_planted(given, truth).items()]
    table = pl.DataFrame(rows, ["name", "value"], orient="row").group_by("name", maintain_order=True).agg("value")
    return {f"{name} ({min(values):.2f} to {max(values):.2f})": np.mean(values) for name, values in table.rows()}


def repeatability(trips: pl.DataFrame, reference: Reference) -> Figures:
    """A file is a day, and a car's days are counted in order."""
    days = pool_trips(
        trips.with_columns(odd=pl.col("file").rank("dense").over("driver") % 2), ["driver", "odd"], reference
    )
    both = days.filter(odd=1).join(days.filter(odd=0), "driver").drop_nulls([SCORE, f"{SCORE}_right"])
    long = trips.filter(pl.col("duration_s") >= SHORTEST_TRIP_S)
    return {
        f"scored, of {long.height} long trips": long[SCORE].count() / long.height,
        f"odd with even days, {both.height} cars": both.select(pl.corr(SCORE, f"{SCORE}_right")).item(),
        "the same by rank": rank_correlation(both, SCORE, f"{SCORE}_right"),
        "score with a trip's mean speed": follows_speed(trips),
    }


def chicago(data: Path) -> Figures:
    """Chicago's household cars as their own reference."""
    reference = fit_reference(logs := real(data, "chicago"), SETTINGS)
    trips, held_out = scored(logs, reference), pl.col("driver").is_in(HELD_OUT)
    parts = {"all": trips, "development": trips.filter(~held_out), "held out": trips.filter(held_out)}
    figures = {f"{name}, {key}": n for name, own in parts.items() for key, n in repeatability(own, reference).items()}
    return figures | {f"weight of {trait}": weight for trait, weight in reference.weights.items() if weight}


def elsewhere(data: Path) -> Figures:
    """Real logs of few drivers, against the built-in peers."""
    figures = {}
    for name in ("obd", "quito", "curitiba"):
        trips = scored(logs := real(data, name), fit_reference(logs, SETTINGS))
        columns = trips.select("vehicle_id", "driver", "mean_speed_mps", "score_low", "score_high", SCORE)
        for trip, driver, speed, low, high, score in columns.drop_nulls(SCORE).rows():
            figures[f"{name}, {driver or ''} {trip}, {speed:.0f} m/s ({low:.0f} to {high:.0f})"] = score
    return figures


def built_in_peers(logs: Logs) -> Peers:
    """Without `unsteady_speed`, of which another kind of logger's noise would be a large part.

    What a logger adds to the other traits counts as a difference between drivers that says nothing of aggressiveness.
    """
    basis = replace(OWN_MOTION, traits=tuple(trait for trait in OWN_MOTION.traits if trait.defining))
    peers, _ = Peers.fit(basis, Evidence.gather(basis, logs, {}, np.nan))
    models, loadings = {}, {}
    for name, model in peers.models.items():
        variance = model.driver_variance + len(peers.models) * LOGGER_SPREAD**2  # it is the same in all of them
        models[name] = model.model_copy(update={"driver_variance": variance})
        loadings[name] = peers.factor.loadings[name] * (model.driver_variance / variance) ** 0.5
    factor = peers.factor.model_copy(update={"loadings": loadings})
    any_logger = peers.scope.model_copy(update={"jitters": None})
    return peers.model_copy(update={"scope": any_logger, "models": models, "factor": factor, "credit": CREDIT})


if __name__ == "__main__":
    SECTIONS = fleet, chicago, elsewhere
    parser = section_parser(__doc__, SECTIONS)
    parser.add_argument("--renew", action="store_true", help="first fit the built-in peers again")
    if (arguments := parser.parse_args()).renew:
        renewed = built_in_peers(real(arguments.data, "chicago"))
        Path(str(BUILT_IN_FILE)).write_text(renewed.model_dump_json(indent=1) + "\n")
    print_sections(SECTIONS, arguments)
