"""Name the drivers of new trips."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from fingerprint_dag.errors import InputError, TooLittleDataError
from fingerprint_dag.fingerprints.encoding import FINE_HOP_S, encode_windows
from fingerprint_dag.fingerprints.matching import Matcher
from fingerprint_dag.fingerprints.signals import SHORTEST_S, SIGNAL_SETS
from fingerprint_dag.fingerprints.tables import fingerprint_table, vectors
from fingerprint_dag.fingerprints.trips import Trips
from fingerprint_dag.schema import VEHICLE_KEY, Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.threads import side_by_side

# One row is a vehicle. With too little driving, the answers are null and `note` says so.
MATCHES = pl.Schema(
    {
        **dict.fromkeys(VEHICLE_KEY, pl.String()),
        "driver": pl.String(),  # the best match, unless it is probably none of them
        "best_match": pl.String(),
        "match_probability": pl.Float64(),
        "none_probability": pl.Float64(),
        "seconds": pl.Float64(),
        "signals": pl.String(),
        "note": pl.String(),
    }
)
NO_KNOWN_DRIVERS = (
    f"No driver is known. Run on trips that name their driver and have {SHORTEST_S} s or more of driving: "
    "give `driver` in column_map, or take it from the files' names with name_pattern."
)
TOO_LITTLE = f"Too little driving: it takes {SHORTEST_S} s on the move."
UNCALIBRATED = "The probabilities are rough: calibrating them takes two known drivers, and two trips by one of them."


@dataclass(frozen=True)
class KnownDrivers:
    names: list[str]
    matchers: dict[str, Matcher]  # by each set of signals that at least half of them have, the best first

    @classmethod
    def fit(cls, known: pl.DataFrame, may_adapt: bool = True) -> "KnownDrivers":
        """To the known drivers' WINDOWS."""
        drivers = dict(known.group_by("signals").agg(pl.col("driver").n_unique()).rows())
        shared = [name for name in SIGNAL_SETS if 2 * drivers.get(name, 0) >= max(drivers.values(), default=1)]
        with threadpool_limits(1):
            matchers = side_by_side(lambda name: Matcher.fit(Trips.of(known.filter(signals=name)), may_adapt), shared)
        return cls(known["driver"].unique().sort().to_list(), dict(zip(shared, matchers, strict=True)))


def identify(recordings: Iterable[Recording], known: KnownDrivers, settings: Settings) -> pl.DataFrame:
    """The MATCHES of these recordings' vehicles among the known drivers."""
    if not known.names:
        raise TooLittleDataError(NO_KNOWN_DRIVERS)
    shared = list(known.matchers)
    vehicles = pl.concat(fingerprint_table(encode_windows(each, settings, shared, FINE_HOP_S)) for each in recordings)
    if vehicles.is_empty():
        raise InputError("No vehicle in these rows is selected. Check the settings for site, time, lane and class.")
    if vehicles["fingerprint"].null_count() == vehicles.height:
        longest = vehicles["seconds"].to_numpy().max(initial=0)
        raise TooLittleDataError(
            f"There is too little driving to tell who drove. It takes {SHORTEST_S} s on the move, and the most that a "
            f"vehicle has is {longest:.0f} s. A minute or more is far more reliable."
        )
    parts = [
        part.with_columns(note=pl.lit(TOO_LITTLE))
        if signals is None
        else _match(part, known.matchers[signals], known.names, settings.stranger_share)
        for (signals,), part in vehicles.with_row_index().group_by("signals")
    ]
    return pl.concat(parts, how="diagonal").sort("index").select(MATCHES.names())


def _match(vehicles: pl.DataFrame, matcher: Matcher, known: list[str], stranger_share: float) -> pl.DataFrame:
    notes = [] if matcher.calibration_trips else [UNCALIBRATED]
    if missing := sorted({*known} - {*matcher.names}):
        some = ", ".join(missing[:5]) + (f" and {len(missing) - 5} more" if len(missing) > 5 else "")
        notes.append(f"Not compared with {some}, whose trips lack these signals ({vehicles['signals'][0]}).")
    chances = matcher.probabilities(vectors(vehicles), vehicles["seconds"].to_numpy(), stranger_share)
    return vehicles.with_columns(
        best_match=pl.Series(matcher.names).gather(np.argmax(chances[:, :-1], axis=1)),
        match_probability=chances[:, :-1].max(axis=1),
        none_probability=chances[:, -1],
        note=pl.lit(" ".join(notes) or None, pl.String),
    ).with_columns(driver=pl.when(pl.col("none_probability") <= 0.5).then("best_match"))
