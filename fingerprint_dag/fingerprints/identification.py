"""Name the drivers of new trips, and check the names that they come with."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from fingerprint_dag.errors import NONE_SELECTED, InputError, TooLittleDataError
from fingerprint_dag.fingerprints.driving import DrivingSignals
from fingerprint_dag.fingerprints.encoding import cut, encode, keyed, with_the_rest
from fingerprint_dag.fingerprints.known import KnownTrips
from fingerprint_dag.fingerprints.matching import Matcher
from fingerprint_dag.fingerprints.signals import SHORTEST_S, SignalBasis
from fingerprint_dag.fingerprints.tables import COMPARED, group_means, matrix_of
from fingerprint_dag.fingerprints.trips import Trips
from fingerprint_dag.fingerprints.weights import SHIPPED, Weights
from fingerprint_dag.schema import VEHICLE_KEY, Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.profiles import FingerprintSettings

# Of the driver whom a trip names. The last three are null where that driver is not known.
CLAIM = {
    "claimed_driver": pl.String(),
    "claimed_probability": pl.Float64(),
    "claim_p_value": pl.Float64(),  # the share of honest trips that look no more like their driver
    "doubtful": pl.Boolean(),
}
# One row is a vehicle. With too little driving, the answers are null and `note` says so.
MATCHES = pl.Schema(
    {
        **dict.fromkeys(VEHICLE_KEY, pl.String()),
        "driver": pl.String(),  # the best match, where that is more likely than not
        "best_match": pl.String(),
        "match_probability": pl.Float64(),
        "none_probability": pl.Float64(),
        "seconds": pl.Float64(),
        "signals": pl.String(),
        "note": pl.String(),
        "rate_hz": pl.Int64(),
        **CLAIM,
    }
)
NO_KNOWN_DRIVERS = (
    f"No driver is known. Run on trips that name their driver and have {SHORTEST_S} s or more of driving: "
    "give `driver` in column_map, or take it from the files' names with name_pattern."
)
TOO_LITTLE = f"Too little driving: it takes {SHORTEST_S} s on the move."
UNCALIBRATED = "The probabilities are rough: calibrating them takes two known drivers, and two trips by one of them."
NOT_CHECKED = "The driver whom it names is not among those compared, so that name is not checked."


@dataclass(frozen=True)
class KnownDrivers:
    names: list[str]
    basis: SignalBasis  # the most that a new trip is compared on
    read_trips: Callable[[], KnownTrips]
    adapted: bool = True
    weights: Weights = SHIPPED
    tuned: Weights | None = None  # it takes their place on that basis, the only one on which it was tested
    matchers: dict[SignalBasis, Matcher] = field(default_factory=dict)  # those that are fitted so far

    @classmethod
    def of(cls, trips: KnownTrips, adapted: bool = True) -> Self:
        names = trips.table["driver"].unique().sort().to_list()
        return cls(names, trips.usual_basis(), lambda: trips, adapted, trips.weights)

    def weights_for(self, basis: SignalBasis) -> Weights:
        return self.tuned if self.tuned and basis == self.basis else self.weights

    def matcher(self, basis: SignalBasis) -> Matcher:
        if basis not in self.matchers:
            self.matchers[basis] = Matcher.fit(Trips.of(self._trips.on(basis), "features"), self.adapted)
        return self.matchers[basis]

    @cached_property
    def _trips(self) -> KnownTrips:
        return self.read_trips()


def identify(recordings: Iterable[Recording], known: KnownDrivers, settings: Settings) -> pl.DataFrame:
    """The MATCHES of these recordings' vehicles among the known drivers."""
    if not known.names:
        raise TooLittleDataError(NO_KNOWN_DRIVERS)
    vehicles = pl.concat(_vehicles(each, known, settings) for each in recordings)
    if vehicles.is_empty():
        raise InputError(NONE_SELECTED)
    if vehicles["features"].null_count() == vehicles.height:
        longest = vehicles["seconds"].to_numpy().max(initial=0)
        raise TooLittleDataError(
            f"There is too little driving to tell who drove. It takes {SHORTEST_S} s on the move, and the most that a "
            f"vehicle has is {longest:.0f} s. A minute or more is far more reliable."
        )
    parts = [
        _match(part, known.matcher(SignalBasis(*basis)), known.names, settings)
        if basis[0]
        else part.with_columns(note=pl.lit(TOO_LITTLE))
        for basis, part in vehicles.with_row_index().group_by("signals", "rate_hz")
    ]
    matches = pl.concat(parts, how="diagonal").sort("index")
    return matches.match_to_schema(MATCHES, missing_columns="insert", extra_columns="ignore")


def with_verdicts(claims: pl.DataFrame, settings: FingerprintSettings) -> pl.DataFrame:
    """From the `log_odds` and `claim_p_value` of claims, the rest of CLAIM."""
    against = (-pl.col("log_odds")).exp() * settings.false_claim_share / (1 - settings.false_claim_share)
    return claims.with_columns(
        claimed_probability=1 / (1 + against), doubtful=pl.col("claim_p_value") <= settings.false_alarm_rate
    )


def _vehicles(recording: Recording, known: KnownDrivers, settings: Settings) -> pl.DataFrame:
    """A row for each, with the mean of its windows' `features` on what it shares with the known trips."""
    driving = DrivingSignals.of(recording, settings, known.basis.rate_hz)
    parts = []
    for windows in cut(driving, known.basis.names, overlapping=True):
        table = encode(windows, known.weights_for(windows.basis).encoder)
        means = group_means(matrix_of(table["features"]), table["vehicle"].rle_id().to_numpy())
        table = table.group_by("vehicle", "signals", "rate_hz", maintain_order=True).agg(pl.sum("seconds"))
        parts.append(table.with_columns(features=pl.Series(means).cast(COMPARED["features"])))
    vehicles = keyed(driving.vehicle_ids, recording.info, recording.vehicles, COMPARED, *with_the_rest(parts, driving))
    return vehicles.rename({"driver": "claimed_driver"}).with_columns(pl.col("seconds").round(1))


def _match(vehicles: pl.DataFrame, matcher: Matcher, known: list[str], settings: Settings) -> pl.DataFrame:
    notes = [] if matcher.calibration_trips else [UNCALIBRATED]
    if missing := sorted({*known} - {*matcher.names}):
        some = ", ".join(missing[:5]) + (f" and {len(missing) - 5} more" if len(missing) > 5 else "")
        notes.append(f"Not compared with {some}, whose trips lack these signals ({vehicles['signals'][0]}).")
    likeness = matcher.gallery.likeness(matrix_of(vehicles["features"]), vehicles["seconds"].to_numpy())
    probabilities = matcher.probabilities(likeness, settings.stranger_share)
    claimed = vehicles["claimed_driver"].cast(pl.Enum(matcher.names), strict=False).to_physical()
    log_odds, p_values = matcher.claims(likeness, claimed.fill_null(0).to_numpy().astype(np.intp))
    is_checked = pl.when(claimed.is_not_null())
    unchecked = pl.when(pl.col("claimed_driver").is_not_null(), claimed.is_null()).then(pl.lit(NOT_CHECKED))
    # One known driver cannot show how near a stranger comes, so `driver` takes two.
    matches = vehicles.with_columns(
        best_match=pl.Series(matcher.names).gather(np.argmax(probabilities[:, :-1], axis=1)),
        match_probability=probabilities[:, :-1].max(axis=1),
        none_probability=probabilities[:, -1],
        log_odds=is_checked.then(pl.Series(log_odds)),
        claim_p_value=is_checked.then(pl.Series(p_values)),
        note=pl.concat_str(*map(pl.lit, notes), unchecked, separator=" ", ignore_nulls=True).replace("", None),
    ).with_columns(driver=pl.when(pl.col("match_probability") > 0.5, len(matcher.names) > 1).then("best_match"))
    return with_verdicts(matches, settings)
