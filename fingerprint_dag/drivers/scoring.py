"""New rows through a saved profiler: the one path behind `score`, the Python API and serving."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from fingerprint_dag.drivers.profiler import Profile, Profiler
from fingerprint_dag.errors import InputError
from fingerprint_dag.schema import Recording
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
    on_profile: Callable[[Recording, Profile], None] = lambda recording, profile: None,
    with_fingerprints: bool = False,
) -> Scored:
    """Profile every studied vehicle, a few recordings at a time. `settings` say how to read and select the rows."""

    def profiled(loaded: tuple[Recording, pl.DataFrame]) -> tuple[Recording, pl.DataFrame, Profile]:
        recording, findings = loaded
        if profiler.simulated and not recording.info.simulated and not settings.pool_simulated:
            raise InputError(
                "This model was trained on simulated data, and these rows are real. Train on real files with "
                "`fingerprint run FILE`, or ask for it with --set pool_simulated=true."
            )
        return recording, findings, profiler.profile(recording, with_fingerprints)

    drivers, quality, notes, fingerprints = [], [], [], []
    simulated = False
    for recording, findings, profile in map_ahead(profiled, load_recordings(source, settings), RECORDINGS_AT_ONCE):
        info = recording.info
        simulated |= info.simulated
        if profiler.classifier and info.acceleration_derived != profiler.acceleration_derived:
            kinds = {True: "derived from positions", False: "reported"}
            notes.append(
                f"Acceleration is {kinds[info.acceleration_derived]} in {info.site} {info.name}, but was "
                f"{kinds[profiler.acceleration_derived]} in training, so aggressive_probability is not comparable."
            )
        on_profile(recording, profile)
        drivers.append(profile.drivers)
        quality.append(findings)
        if profile.fingerprints is not None:
            fingerprints.append(profile.fingerprints)
    if not any(table.height for table in drivers):
        raise InputError("No vehicle in these rows is selected. Check the settings for site, time, lane and class.")
    learnt = pl.concat(fingerprints) if with_fingerprints else None
    return Scored(pl.concat(drivers, how="diagonal_relaxed"), pl.concat(quality), notes, simulated, learnt)
