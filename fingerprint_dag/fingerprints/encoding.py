"""From a recording to fingerprints. The pipeline, scoring and the API all come through here."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.fingerprints.adaptation import Adaptation
from fingerprint_dag.fingerprints.signals import DIMENSIONS, SIGNAL_SETS
from fingerprint_dag.fingerprints.tables import WINDOWS, fingerprint_table, vector_column
from fingerprint_dag.fingerprints.weights import shipped_encoder
from fingerprint_dag.fingerprints.windows import Driving, Windows
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings.observation import ObservationSettings

WINDOWS_AT_ONCE = 128  # so that the layers' outputs stay in the processor's cache


def fingerprints(
    recording: Recording, settings: ObservationSettings, adaptation: Adaptation | None = None
) -> pl.DataFrame:
    """The recording's rows of the `fingerprints` table."""
    return fingerprint_table(encode_windows(recording, settings), adaptation.transform if adaptation else None)


def encode_windows(
    recording: Recording, settings: ObservationSettings, signal_sets: Sequence[str] = tuple(SIGNAL_SETS)
) -> pl.DataFrame:
    """The WINDOWS of every studied vehicle, from the first of these sets of signals that it has."""
    driving = Driving.of(recording, settings)
    supported = driving.supported()
    left, parts = np.ones(len(driving.vehicle_ids), bool), []
    for name in signal_sets:
        parts.append(_encode(driving, name, left & supported[name]))
        left &= ~supported[name]
    seconds = driving.seconds(driving.usable(signal_sets[-1] if signal_sets else "speed alone"))
    parts.append(pl.DataFrame({"vehicle": np.flatnonzero(left), "seconds": seconds[left]}))
    return _keyed(pl.concat(parts, how="diagonal").sort("vehicle", maintain_order=True), driving, recording)


def encode_known(recording: Recording, settings: ObservationSettings) -> pl.DataFrame:
    """The WINDOWS of the vehicles whose `driver` is known, once for each set of signals that they have.

    A trip can then be compared with them on its own signals, also where it has fewer.
    """
    known = recording.vehicles.drop_nulls("driver")["vehicle_id"]
    if known.is_empty():
        return WINDOWS.to_frame()
    driving = Driving.of(recording, settings)
    is_known = driving.vehicle_ids.is_in(known.implode()).to_numpy()
    parts = [_encode(driving, name, is_known & vehicles) for name, vehicles in driving.supported().items()]
    return _keyed(pl.concat(parts), driving, recording)


def _encode(driving: Driving, signal_set: str, vehicles: NDArray[np.bool_]) -> pl.DataFrame:
    if not vehicles.any():
        return pl.DataFrame(schema={"vehicle": pl.Int64, **dict(list(WINDOWS.items())[-4:])})
    import torch

    windows = Windows.of(driving, signal_set, vehicles)
    encoded = np.empty((len(windows.start), DIMENSIONS), np.float32)
    context = np.empty((len(windows.start), 3), np.float32)
    for numbers, rows in windows.batches(WINDOWS_AT_ONCE):
        encoded[numbers] = shipped_encoder()(torch.from_numpy(windows.samples.take(rows, axis=0))).numpy()
        context[numbers] = windows.context(rows)
    return pl.DataFrame({"vehicle": windows.vehicle, "seconds": windows.seconds}).with_columns(
        signals=pl.lit(signal_set), fingerprint=vector_column(encoded), context=pl.Series(context)
    )


def _keyed(windows: pl.DataFrame, driving: Driving, recording: Recording) -> pl.DataFrame:
    named = windows.with_columns(driving.vehicle_ids.gather(windows["vehicle"])).join(
        recording.vehicles.select("vehicle_id", "driver"), on="vehicle_id", how="left", maintain_order="left"
    )
    return recording.info.keyed(named).match_to_schema(WINDOWS, missing_columns="insert", extra_columns="ignore")
