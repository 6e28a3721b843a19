"""Made-up recordings in which each of the three criteria is met by some vehicles and not by others."""

import numpy as np
import polars as pl

from fingerprint_dag.behaviour.measure import measure
from fingerprint_dag.models.dataset import build_dataset
from fingerprint_dag.schema import FRAMES, VEHICLES, Recording, RecordingInfo, with_all_columns
from fingerprint_dag.settings import Settings

QUICK = Settings(folds=2, train_steps=8, forest_trees=5, boosting_rounds=10)


def traffic(vehicles=40, frames=450, seed=0, site="here", headway_s=2.0, clock_s=28_800.0):
    """`frames` is the length of every track, or a list with one for each vehicle."""
    random = np.random.default_rng(seed)
    lengths = np.broadcast_to(frames, vehicles)
    vehicle, frame = np.repeat(np.arange(vehicles), lengths), np.concatenate([np.arange(n) for n in lengths])

    def each(low, high):
        return random.uniform(low, high, vehicles)[vehicle]

    headway = headway_s * each(0.5, 1.5) * (1 + 0.3 * np.sin(frame / 90 + each(0, 7)))
    speed = each(8, 20) + np.sin(frame / 50)
    table = pl.DataFrame(
        {
            "vehicle_id": vehicle,
            "frame": frame,
            "track": vehicle,
            "lateral_m": random.normal(0, 0.1, len(frame)),
            "speed_mps": speed,
            "accel_mps2": each(0.8, 1.8) * random.normal(size=len(frame)),
            "lane_change": random.random(len(frame)) < 1 / 2500,
            "length_m": each(4, 5),
            "width_m": each(1.6, 2),
            "spacing_m": headway * speed,
            "time_headway_s": headway,
        }
    ).with_columns(studied=True, vehicle_class=pl.lit("car"), direction=0, position_m=0.0, lane=1, leader_id=None)
    info = RecordingInfo(site=site, name=f"take {seed}", clock_s=clock_s)
    return Recording(info, with_all_columns(table).select(FRAMES.names()).cast(FRAMES))


def driven_by(recording, drivers):
    """`drivers` gives each vehicle's, in turn."""
    ids = recording.frames["vehicle_id"].unique(maintain_order=True)
    vehicles = pl.DataFrame({"vehicle_id": ids, "driver": drivers, "file": None}, VEHICLES)
    return Recording(recording.info, recording.frames, vehicles)


def without(recording, *columns):
    return Recording(recording.info, recording.frames.with_columns(pl.when(False).then(c).alias(c) for c in columns))


def dataset_of(*recordings, settings=QUICK, extensions=()):
    return build_dataset([measure(one, settings) for one in recordings], settings, extensions)


def changed(settings=QUICK, **values):
    return Settings(**settings.model_dump() | values)


def silent(message):
    pass
