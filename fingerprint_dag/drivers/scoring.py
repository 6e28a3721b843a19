"""New rows through a saved profiler: the one path behind `score`, the Python API and serving."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl

from fingerprint_dag.drivers.observation.observe import Observations
from fingerprint_dag.drivers.profiler import Measurements, Profiler
from fingerprint_dag.errors import InputError
from fingerprint_dag.schema import Recording, RecordingInfo
from fingerprint_dag.settings import Settings
from fingerprint_dag.threads import RECORDINGS_AT_ONCE, map_ahead
from fingerprint_dag.trajectories.load import Loadable, load_recordings


@dataclass(frozen=True)
class Scored:
    drivers: pl.DataFrame
    quality: pl.DataFrame
    notes: list[str]
    simulated: bool
    fingerprints: pl.DataFrame | None = None  # where they were asked for


def score(
    profiler: Profiler,
    source: Loadable,
    settings: Settings,
    on_measured: Callable[[Recording, Measurements], None] = lambda recording, measured: None,
    with_fingerprints: bool = False,
) -> Scored:
    """Profile every studied vehicle, a few recordings at a time. `settings` say how to read and select the rows."""

    def measure(loaded: tuple[Recording, pl.DataFrame]) -> tuple[Recording, pl.DataFrame, Measurements]:
        recording, findings = loaded
        if profiler.simulated and not recording.info.simulated and not settings.pool_simulated:
            raise InputError(
                "This model was trained on simulated data, and these rows are real. Train on real files with "
                "`fingerprint run FILE`, or ask for it with --set pool_simulated=true."
            )
        return recording, findings, profiler.measure(recording, with_fingerprints)

    infos, quality, fingerprints = list[RecordingInfo](), list[pl.DataFrame](), list[pl.DataFrame]()

    def without_frames() -> Iterator[tuple[Observations, pl.DataFrame]]:
        """A long recording's frames and the comparison of its drivers do not fit in memory together."""
        for recording, findings, measured in map_ahead(measure, load_recordings(source, settings), RECORDINGS_AT_ONCE):
            on_measured(recording, measured)
            infos.append(recording.info)
            quality.append(findings)
            if measured.fingerprints is not None:
                fingerprints.append(measured.fingerprints)
            yield measured.observations, measured.verdicts

    drivers = list(map_ahead(lambda both: profiler.drivers(*both), without_frames(), RECORDINGS_AT_ONCE))
    if not any(table.height for table in drivers):
        raise InputError("No vehicle in these rows is selected. Check the settings for site, time, lane and class.")
    learnt = pl.concat(fingerprints) if with_fingerprints else None
    notes, simulated = list(_notes(profiler, infos)), any(info.simulated for info in infos)
    return Scored(pl.concat(drivers, how="diagonal_relaxed"), pl.concat(quality), notes, simulated, learnt)


def _notes(profiler: Profiler, infos: list[RecordingInfo]) -> Iterator[str]:
    kinds = {True: "derived from positions", False: "reported"}
    for info in infos:
        if profiler.classifier and info.acceleration_derived != profiler.acceleration_derived:
            yield (
                f"Acceleration is {kinds[info.acceleration_derived]} in {info.site} {info.name}, but was "
                f"{kinds[profiler.acceleration_derived]} in training, so aggressive_probability is not comparable."
            )
