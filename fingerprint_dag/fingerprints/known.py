"""The trips whose drivers are known, on whatever basis a new trip shares with them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import polars as pl

from fingerprint_dag.fingerprints.driving import DrivingSignals
from fingerprint_dag.fingerprints.encoding import cut, encode, encode_named, keyed
from fingerprint_dag.fingerprints.signals import OPTIONAL, RATE_HZ, SignalBasis, signals_text
from fingerprint_dag.fingerprints.tables import COMPARED
from fingerprint_dag.fingerprints.weights import SHIPPED, Weights
from fingerprint_dag.fingerprints.windows import Windows
from fingerprint_dag.schema import VEHICLE_KEY, Recording
from fingerprint_dag.settings.observation import ObservationSettings

TRIP_COLUMNS = [name for name in COMPARED if name not in ("features", "context")]


class EncodedPart(NamedTuple):
    """Both are read only when they are needed."""

    windows: Callable[[list[str]], pl.DataFrame]  # these columns of its `Encoded.named`
    recording: Callable[[], Recording]


@dataclass(frozen=True)
class KnownTrips:
    parts: list[EncodedPart]
    settings: ObservationSettings
    weights: Weights = SHIPPED  # that made the parts' windows

    @classmethod
    def of(cls, recordings: Iterable[Recording], settings: ObservationSettings, weights: Weights = SHIPPED) -> Self:
        def part(recording: Recording) -> EncodedPart:
            return EncodedPart(encode_named(recording, settings, weights).select, lambda: recording)

        return cls(list(map(part, recordings)), settings, weights)

    @cached_property
    def table(self) -> pl.DataFrame:
        """A row for each trip, with its best signals and its `part`."""
        parts = (part.windows(TRIP_COLUMNS).with_columns(part=number) for number, part in enumerate(self.parts))
        trips = pl.concat(parts).group_by(VEHICLE_KEY, maintain_order=True)
        return trips.agg(pl.exclude("seconds").first(), pl.col("seconds").sum())

    def usual_basis(self) -> SignalBasis:
        """Each signal that half of the drivers have beside the better ones, at a rate that all those drivers have."""
        trips, names = self.table, list[str]()
        for name in OPTIONAL:
            having = trips.filter(having_basis(SignalBasis(signals_text([name]), 1)))
            if 2 * having["driver"].n_unique() >= max(self.table["driver"].n_unique(), 1):
                trips, names = having, [*names, name]
        fastest = trips.select(pl.max("rate_hz").over("driver").min()).item()
        return SignalBasis(signals_text(names), fastest or RATE_HZ)

    def on(self, basis: SignalBasis, weights: Weights | None = None, among: pl.DataFrame | None = None) -> pl.DataFrame:
        """The COMPARED windows of the trips, or of these rows of `table`, that have this basis.

        Those that have more, and all for other weights, are encoded again.
        """
        trips, tables = (self.table if among is None else among).filter(having_basis(basis)), [COMPARED.to_frame()]
        is_ready = (pl.col("signals") == basis.signals) & (pl.col("rate_hz") == basis.rate_hz)
        is_ready &= pl.lit(weights in (None, self.weights))
        for (number,), ready in trips.filter(is_ready).group_by("part", maintain_order=True):
            stored = self.parts[number].windows(COMPARED.names())
            tables.append(stored.join(ready, VEHICLE_KEY, "semi", maintain_order="left"))
        for windows, key in self.cut(trips.filter(~is_ready), basis):
            tables.append(key(encode(windows, (weights or self.weights).encoder)))
        return pl.concat(tables)

    def cut(
        self, trips: pl.DataFrame, basis: SignalBasis
    ) -> Iterator[tuple[Windows, Callable[[pl.DataFrame], pl.DataFrame]]]:
        """The windows of these rows of `table`, each with what turns their encoding into COMPARED."""
        for (number,), own in trips.group_by("part", maintain_order=True):
            recording = self.parts[number].recording()
            driving = DrivingSignals.of(recording, self.settings, basis.rate_hz)
            key = partial(keyed, driving.vehicle_ids, recording.info, recording.vehicles, COMPARED)
            cuts = cut(driving, basis.names, driving.among(own["vehicle_id"]), overlapping=True)
            yield from ((windows, key) for windows in cuts if windows.basis == basis)


def having_basis(basis: SignalBasis) -> pl.Expr:
    """Whether a row's `signals` and `rate_hz` are these or more."""
    has = pl.col("signals").str.replace("gap", "gap, leader's speed").str.split(", ").list.contains
    return pl.all_horizontal(pl.col("rate_hz") >= basis.rate_hz, *(has(OPTIONAL[name]) for name in basis.names))


def shared_basis(bases: Iterable[SignalBasis]) -> SignalBasis:
    """What all of these have."""
    bases = list(bases)
    return SignalBasis(
        signals_text(frozenset.intersection(*(each.names for each in bases))), min(each.rate_hz for each in bases)
    )
