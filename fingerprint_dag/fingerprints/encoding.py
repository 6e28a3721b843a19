"""From a recording to fingerprints. The pipeline, scoring and the API all come through here."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fingerprint_dag.fingerprints.adaptation import Adaptation
from fingerprint_dag.fingerprints.driving import Driving
from fingerprint_dag.fingerprints.halves import pair_halves
from fingerprint_dag.fingerprints.signals import DIMENSIONS, SHORTEST_S, SIGNAL_SETS, WINDOW_S
from fingerprint_dag.fingerprints.tables import WINDOWS, fingerprint_table, vector_column
from fingerprint_dag.fingerprints.weights import shipped_encoder
from fingerprint_dag.fingerprints.windows import Windows
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings.observation import ObservationSettings

WINDOWS_AT_ONCE = 128  # so that the layers' outputs stay in the processor's cache
FINE_HOP_S = 15  # windows that overlap take twice as long, and name drivers a little better
MOST_HALVED = 400  # vehicles of one recording


class Encoded(NamedTuple):
    windows: pl.DataFrame  # of every studied vehicle, from the best signals that it has
    # The windows of the vehicles with a `driver`, from each set of signals that they have, so that a new trip can be
    # compared with them on its own signals.
    known: pl.DataFrame
    halves: pl.DataFrame  # of a sample of the vehicles, to adapt to where no driver is known


def fingerprints(
    recording: Recording, settings: ObservationSettings, adaptation: Adaptation | None = None
) -> pl.DataFrame:
    """The recording's rows of the `fingerprints` table."""
    return fingerprint_table(encode_windows(recording, settings), adaptation.transform if adaptation else None)


def encode_windows(
    recording: Recording,
    settings: ObservationSettings,
    signal_sets: Sequence[str] = tuple(SIGNAL_SETS),
    hop_s: int = WINDOW_S,
) -> pl.DataFrame:
    """The WINDOWS of every studied vehicle, from the first of these sets of signals that it has."""
    return _best_windows(Driving.of(recording, settings), recording, signal_sets, hop_s)


def encode_recording(recording: Recording, settings: ObservationSettings) -> Encoded:
    driving = Driving.of(recording, settings)
    is_known = driving.vehicle_ids.is_in(recording.vehicles.drop_nulls("driver")["vehicle_id"].implode()).to_numpy()
    known = [
        part
        for name, vehicles in driving.supported.items()
        for part in _encode(driving, name, is_known & vehicles, FINE_HOP_S)
    ]
    known_windows = _keyed(pl.concat(known), driving, recording) if known else WINDOWS.to_frame()
    long = np.flatnonzero(driving.seconds(driving.on_the_move) >= 2 * SHORTEST_S)
    sample = long[:: len(long) // MOST_HALVED + 1]
    halves = (_best_windows(driving.half(sample, late), recording) for late in (False, True))
    return Encoded(_best_windows(driving, recording), known_windows, pair_halves(*halves))


def _best_windows(
    driving: Driving, recording: Recording, signal_sets: Sequence[str] = tuple(SIGNAL_SETS), hop_s: int = WINDOW_S
) -> pl.DataFrame:
    left, parts = np.ones(len(driving.vehicle_ids), bool), []
    for name in signal_sets:
        parts += _encode(driving, name, left & driving.supported[name], hop_s)
        left &= ~driving.supported[name]
    seconds = driving.seconds(driving.usable["speed alone"])
    parts.append(pl.DataFrame({"vehicle": np.flatnonzero(left), "seconds": seconds[left]}))
    return _keyed(pl.concat(parts, how="diagonal").sort("vehicle", maintain_order=True), driving, recording)


def _encode(driving: Driving, signal_set: str, vehicles: NDArray[np.bool_], hop_s: int) -> list[pl.DataFrame]:
    if not vehicles.any():
        return []
    blocks = (block for block in driving.blocks() if vehicles[block.vehicle].any())
    return [_encoded(Windows.of(block, signal_set, vehicles, hop_s), signal_set) for block in blocks]


def _encoded(windows: Windows, signal_set: str) -> pl.DataFrame:
    import torch

    from fingerprint_dag.models.networks.training import single_threaded

    encoded = np.empty((len(windows.start), DIMENSIONS), np.float32)
    context = np.empty((len(windows.start), 3), np.float32)
    with single_threaded():
        for numbers, rows in windows.batches(WINDOWS_AT_ONCE):
            encoded[numbers] = shipped_encoder()(torch.from_numpy(windows.samples.take(rows, axis=0))).numpy()
            context[numbers] = windows.context(rows)
    columns = {"vehicle": windows.vehicle, "seconds": windows.seconds, "signals": [signal_set] * len(encoded)}
    return pl.DataFrame(columns | {"fingerprint": vector_column(encoded), "context": context})


def _keyed(windows: pl.DataFrame, driving: Driving, recording: Recording) -> pl.DataFrame:
    named = windows.with_columns(driving.vehicle_ids.gather(windows["vehicle"])).join(
        recording.vehicles.select("vehicle_id", "driver"), on="vehicle_id", how="left", maintain_order="left"
    )
    return recording.info.keyed(named).match_to_schema(WINDOWS, missing_columns="insert", extra_columns="ignore")
