"""From a recording to fingerprints. The pipeline, scoring and the API all come through here."""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from fingerprint_dag.fingerprints.adaptation import Adaptation, pair_halves
from fingerprint_dag.fingerprints.driving import DrivingSignals, Flags
from fingerprint_dag.fingerprints.signals import SHORTEST_S, SignalBasis
from fingerprint_dag.fingerprints.tables import COMPARED, WINDOWS, fingerprint_table
from fingerprint_dag.fingerprints.weights import SHIPPED, Weights
from fingerprint_dag.fingerprints.windows import Windows
from fingerprint_dag.schema import DAY_S, Recording, RecordingInfo
from fingerprint_dag.settings.observation import ObservationSettings

if TYPE_CHECKING:
    from fingerprint_dag.fingerprints.network import Encoder

WINDOWS_AT_ONCE = 128  # so that the layers' outputs stay in the processor's cache
MOST_HALVED = 400  # vehicles of one recording


class Encoded(NamedTuple):
    """Each vehicle's windows are from the best signals that it has."""

    windows: pl.DataFrame  # the WINDOWS of every studied vehicle
    named: pl.DataFrame  # the COMPARED windows of those with a `driver`
    halves: pl.DataFrame  # of a sample of the others, to adapt to where no driver is known


def fingerprints(
    recording: Recording, settings: ObservationSettings, adaptation: Adaptation | None = None
) -> pl.DataFrame:
    """The recording's rows of the `fingerprints` table, from the encoder that the adaptation was made for."""
    windows = encode_windows(recording, settings, (adaptation and adaptation.weights) or SHIPPED)
    return fingerprint_table(windows, adaptation.transform if adaptation else None)


def encode_windows(recording: Recording, settings: ObservationSettings, weights: Weights = SHIPPED) -> pl.DataFrame:
    """The WINDOWS of every studied vehicle."""
    return _windows(DrivingSignals.of(recording, settings), recording, weights)


def encode_recording(recording: Recording, settings: ObservationSettings) -> Encoded:
    driving = DrivingSignals.of(recording, settings)
    long = np.flatnonzero((driving.seconds(driving.on_the_move) >= 2 * SHORTEST_S) & ~_is_named(driving, recording))
    sample = long[:: len(long) // MOST_HALVED + 1]
    halves = (_windows(driving.half(sample, late), recording, SHIPPED) for late in (False, True))
    named = _named_parts(driving, recording, SHIPPED)
    return Encoded(
        _windows(driving, recording, SHIPPED, list(map(_without_overlap, named))),
        keyed(driving.vehicle_ids, recording.info, recording.vehicles, COMPARED, *named),
        pair_halves(*halves),
    )


def encode_named(recording: Recording, settings: ObservationSettings, weights: Weights) -> pl.DataFrame:
    """The COMPARED windows of the vehicles with a `driver`."""
    driving = DrivingSignals.of(recording, settings)
    return keyed(
        driving.vehicle_ids, recording.info, recording.vehicles, COMPARED, *_named_parts(driving, recording, weights)
    )


def cut(
    driving: DrivingSignals, allowed: Collection[str], vehicles: Flags | bool = True, *, overlapping: bool
) -> Iterator[Windows]:
    """These vehicles' windows, on the best of the allowed signals that each has. Some have too little driving."""
    for block in driving.blocks() if np.any(vehicles) else ():
        best = block.best_signals(allowed)
        wanted = best.astype(bool) & vehicles
        for signals, rate_hz in sorted(set(zip(best[wanted], driving.rate_hz[wanted].tolist(), strict=True))):
            alike = wanted & (best == signals) & (driving.rate_hz == rate_hz)
            yield Windows.of(block, SignalBasis(signals, rate_hz), alike, overlapping)


def encode(windows: Windows, encoder: "Encoder") -> pl.DataFrame:
    """A row for each, with its `fingerprint`.

    Drivers are compared on overlapping ones, which also get `features`: the last hidden layer, and plain statistics.
    """
    import torch

    from fingerprint_dag.models.networks.repeatability import single_threaded

    batches = []
    with single_threaded():
        for numbers, rows in windows.batches(WINDOWS_AT_ONCE):
            hidden = encoder.hidden(torch.from_numpy(windows.samples.take(rows, axis=0)))
            features = [np.hstack([hidden.numpy(), windows.statistics(rows)])] if windows.overlapping else []
            batches.append((numbers, windows.context(rows), encoder.fingerprint(hidden).numpy(), *features))
    numbers, *columns = map(np.concatenate, zip(*batches, strict=True))
    order, types = np.argsort(numbers), WINDOWS | COMPARED
    named = zip(("context", "fingerprint", "features"), columns, strict=False)
    return pl.DataFrame({"vehicle": windows.vehicle, "seconds": windows.seconds}).with_columns(
        *(pl.Series(name, values[order]).cast(types[name]) for name, values in named),
        signals=pl.lit(windows.basis.signals),
        rate_hz=pl.lit(windows.basis.rate_hz, pl.Int64),
    )


def keyed(
    ids: pl.Series, info: RecordingInfo, vehicles: pl.DataFrame, schema: pl.Schema, *parts: pl.DataFrame
) -> pl.DataFrame:
    """Encoded windows as one table, with what is known of their vehicles."""
    if not parts:
        return schema.to_frame()
    windows = pl.concat(parts, how="diagonal").sort("vehicle", maintain_order=True)
    windows = windows.with_columns(ids.gather(windows["vehicle"])).join(
        vehicles.select(pl.col("^(vehicle_id|driver|file)$")), "vehicle_id", "left", maintain_order="left"
    )
    # A log's frames count from the midnight before it.
    day = pl.coalesce(info.of_vehicle(fact, pl.Float64) for fact in ("epoch_s", "naive_s")) // DAY_S
    windows = info.keyed(windows.with_columns(day=day.cast(pl.Int64)))
    return windows.match_to_schema(schema, missing_columns="insert", extra_columns="ignore")


def with_the_rest(parts: list[pl.DataFrame], driving: DrivingSignals) -> list[pl.DataFrame]:
    """And a row for each vehicle that has too little driving."""
    rest = _not_in(parts, driving)
    return [*parts, pl.DataFrame({"vehicle": np.flatnonzero(rest), "seconds": driving.seconds(driving.usable())[rest]})]


def _is_named(driving: DrivingSignals, recording: Recording) -> Flags:
    return driving.among(recording.vehicles.drop_nulls("driver")["vehicle_id"])


def _named_parts(driving: DrivingSignals, recording: Recording, weights: Weights) -> list[pl.DataFrame]:
    cuts = cut(driving, weights.signals, _is_named(driving, recording), overlapping=True)
    return [encode(windows, weights.encoder) for windows in cuts]


def _without_overlap(part: pl.DataFrame) -> pl.DataFrame:
    """Every other one of overlapping windows, which are those that a cut without overlap gives."""
    part = part.drop("features").with_columns(pl.sum("seconds").over("vehicle"))
    part = part.filter(pl.int_range(pl.len()).over("vehicle") % 2 == 0)
    return part.with_columns(pl.col("seconds") / pl.len().over("vehicle"))


def _windows(
    driving: DrivingSignals, recording: Recording, weights: Weights, ready: Sequence[pl.DataFrame] = ()
) -> pl.DataFrame:
    """Some vehicles' may be `ready`."""
    cuts = cut(driving, weights.signals, _not_in(ready, driving), overlapping=False)
    parts = [*ready, *(encode(windows, weights.encoder) for windows in cuts)]
    return keyed(driving.vehicle_ids, recording.info, recording.vehicles, WINDOWS, *with_the_rest(parts, driving))


def _not_in(parts: Sequence[pl.DataFrame], driving: DrivingSignals) -> Flags:
    rest = np.ones(len(driving.vehicle_ids), bool)
    for part in parts:
        rest[part["vehicle"]] = False
    return rest
