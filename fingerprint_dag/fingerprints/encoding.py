"""From a recording to fingerprints. The pipeline, scoring and the API all come through here."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from fingerprint_dag.fingerprints.adaptation import Adaptation
from fingerprint_dag.fingerprints.driving import DrivingSignals, Flags
from fingerprint_dag.fingerprints.halves import pair_halves
from fingerprint_dag.fingerprints.signals import SHORTEST_S, WINDOW_S, SignalBasis
from fingerprint_dag.fingerprints.tables import COMPARED, WINDOWS, fingerprint_table
from fingerprint_dag.fingerprints.weights import SHIPPED, Weights
from fingerprint_dag.fingerprints.windows import Windows
from fingerprint_dag.schema import DAY_S, Recording, RecordingInfo
from fingerprint_dag.settings.observation import ObservationSettings

if TYPE_CHECKING:
    from fingerprint_dag.fingerprints.network import Encoder

WINDOWS_AT_ONCE = 128  # so that the layers' outputs stay in the processor's cache
FINE_HOP_S = 15  # windows that overlap take twice as long, and name about 0.03 more of the drivers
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
    return Encoded(_windows(driving, recording, SHIPPED), encode_named(driving, recording), pair_halves(*halves))


def encode_named(driving: DrivingSignals, recording: Recording, weights: Weights = SHIPPED) -> pl.DataFrame:
    """The COMPARED windows of the vehicles with a `driver`."""
    named = _is_named(driving, recording)
    parts = [compared(each, weights.encoder) for each in cut(driving, weights.signals, FINE_HOP_S, named)]
    return keyed(driving.vehicle_ids, recording.info, recording.vehicles, COMPARED, *parts)


def cut(
    driving: DrivingSignals, allowed: Collection[str], hop_s: int, vehicles: Flags | bool = True
) -> Iterator[Windows]:
    """These vehicles' windows, on the best of the allowed signals that each has. Some have too little driving."""
    for block in driving.blocks() if np.any(vehicles) else ():
        labels = block.best_signals(allowed)
        wanted = labels.astype(bool) & vehicles
        for signals, rate_hz in sorted(set(zip(labels[wanted], driving.rate_hz[wanted].tolist(), strict=True))):
            alike = wanted & (labels == signals) & (driving.rate_hz == rate_hz)
            yield Windows.of(block, SignalBasis(signals, rate_hz), alike, hop_s)


def compared(windows: Windows, encoder: "Encoder") -> pl.DataFrame:
    """With the `features` on which drivers are compared: the encoder's last hidden layer, and plain statistics."""
    return _encoded(windows, encoder, "features")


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
    rest = np.ones(len(driving.vehicle_ids), bool)
    for part in parts:
        rest[part["vehicle"]] = False
    return [*parts, pl.DataFrame({"vehicle": np.flatnonzero(rest), "seconds": driving.seconds(driving.usable())[rest]})]


def _is_named(driving: DrivingSignals, recording: Recording) -> Flags:
    return driving.among(recording.vehicles.drop_nulls("driver")["vehicle_id"])


def _windows(driving: DrivingSignals, recording: Recording, weights: Weights) -> pl.DataFrame:
    parts = [_encoded(each, weights.encoder, "fingerprint") for each in cut(driving, weights.signals, WINDOW_S)]
    return keyed(driving.vehicle_ids, recording.info, recording.vehicles, WINDOWS, *with_the_rest(parts, driving))


def _encoded(windows: Windows, encoder: "Encoder", column: str) -> pl.DataFrame:
    import torch

    from fingerprint_dag.models.networks.training import single_threaded

    batches = []
    with single_threaded():
        for numbers, rows in windows.batches(WINDOWS_AT_ONCE):
            samples = torch.from_numpy(windows.samples.take(rows, axis=0))
            if column == "fingerprint":
                encoded = encoder(samples).numpy()
            else:
                encoded = np.hstack([encoder.hidden(samples).numpy(), windows.statistics(rows)])
            batches.append((numbers, encoded, windows.context(rows)))
    numbers, encoded, context = map(np.concatenate, zip(*batches, strict=True))
    order = np.argsort(numbers)
    table = pl.DataFrame(
        {"vehicle": windows.vehicle, "seconds": windows.seconds, column: encoded[order], "context": context[order]}
    )
    return table.with_columns(
        pl.col(column).cast((WINDOWS | COMPARED)[column]),
        signals=pl.lit(windows.basis.signals),
        rate_hz=pl.lit(windows.basis.rate_hz, pl.Int64),
    )
