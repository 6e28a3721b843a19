"""Making a report's input from recordings, and reading a page back."""

import base64
import html
import json
import re
import zlib

import numpy as np
import polars as pl

from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.validation.validate import VALIDATION
from fingerprint_dag.drivers.verdict import Verdict
from fingerprint_dag.models.metrics import OUTCOMES
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.traces import MISSING, SCALES
from fingerprint_dag.schema import FRAMES, QUALITY, VEHICLE_KEY, Recording
from fingerprint_dag.settings import Settings

SETTINGS = Settings(tailgating_s=0.9)  # so that a few vehicles have many events
MARKUP = '</script><img src="x" onerror="document.title=1"><b>&amp;%{x}</b>'


def first_vehicles(recording, count):
    ids = recording.frames.filter("studied").sort("frame", maintain_order=True)["vehicle_id"]
    chosen = ids.unique(maintain_order=True).head(count).to_list()
    return Recording(recording.info, recording.frames.filter(pl.col("vehicle_id").is_in(chosen)))


def changed(recording, *columns, **info):
    return Recording(recording.info.model_copy(update=info), recording.frames.with_columns(*columns))


def without(recording, *names):
    return changed(recording, *(pl.lit(None, FRAMES[name]).alias(name) for name in names))


def with_markup(recording):
    """Every name that comes from a user's file holds markup."""
    return changed(recording, pl.col("vehicle_id", "leader_id") + MARKUP, site=MARKUP, name=MARKUP)


def with_a_near_touch(recording):
    """A vehicle's id, and the recording in which it keeps a gap of a millimetre."""
    vehicle = recording.frames.filter("studied").drop_nulls("leader_id")["vehicle_id"][0]
    return vehicle, changed(recording, pl.when(vehicle_id=vehicle).then(0.001).otherwise("gap_m").alias("gap_m"))


def bare(recording):
    """One vehicle, too briefly seen for a segment or an event, with no lane, leader or lateral position."""
    unknown = ("lane", "lane_change", "leader_id", "spacing_m", "time_headway_s", "lateral_m")
    return Recording(recording.info, without(first_vehicles(recording, 1), *unknown).frames.head(2))


def scored(reference, recordings, settings=SETTINGS):
    """As `score --report` has it from a model with no classifier."""
    observations = [observe(recording, settings) for recording in recordings]
    drivers = pl.concat((reference.describe(one) for one in observations), how="diagonal")
    return ReportData(
        settings=settings,
        recordings=lambda: recordings,
        reference=reference,
        quality=pl.DataFrame(schema=QUALITY),
        drivers=drivers.with_columns(aggressive_probability=pl.lit(None, pl.Float64)),
        events=pl.concat(one.events for one in observations),
    )


def model_tables(drivers):
    """Made-up labels, predictions, metrics, early calls and validation."""
    labels = drivers.select(*VEHICLE_KEY, aggressive=pl.int_range(pl.len()) % 3 == 0)
    models = pl.DataFrame({"model": ["logistic", "transformer"], "f1": [0.8125, 0.9375]})
    metrics = models.join(pl.DataFrame({"fold": ["0", "1", "all"]}), how="cross", maintain_order="left")
    shares = dict.fromkeys(("accuracy", "precision", "recall"), 0.9)
    halves = ("split_half", 0.71, 0.62, 0.79, 1234, "The score from one half of the driving, against the other half.")
    return {
        "labels": labels,
        "predictions": labels.with_columns(model=pl.lit("transformer"), probability=0.1 + 0.8 * pl.col("aggressive")),
        "metrics": metrics.with_columns(segments=80, calibration_error=0.1, **shares, **dict.fromkeys(OUTCOMES, 20)),
        "early_calls": pl.DataFrame({"model": "transformer", "seconds": [5.0, 10.0], "f1": [0.7, 0.9]}),
        "validation": pl.DataFrame([halves], VALIDATION, orient="row"),
    }


def made_up_verdict():
    shares = pl.DataFrame({"sub_window": [0, 1], "accel_var": [0.5, 1.5], "speed_mean": [-0.25, 0.0]})
    return Verdict(["The transformer gives a probability of 0.90."], 0, 0.9, shares)


class Page:
    def __init__(self, path):
        self.source = path.read_text(encoding="utf-8")
        self.markup = re.sub(r"<(script|style)\b.*?</\1>", "", self.source, flags=re.S)
        self.text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.markup)).split())
        self.content = json.loads(self._unpacked("content"))

    def traces(self, number=0):
        return unpack_integers(self._unpacked(f"traces-{number}"), SCALES).select(
            pl.col(name) / scale for name, scale in SCALES.items()
        )

    def _unpacked(self, name):
        return zlib.decompress(base64.b64decode(re.search(f'id="{name}">([^<]*)', self.source)[1]))


def unpack_integers(content, names):
    folded = np.frombuffer(content, np.uint8).reshape(4, -1).T.copy().view("<u4").ravel()
    values = ((folded >> 1) ^ -(folded & 1)).cumsum(dtype=np.uint32).view(np.int32)
    columns = dict(zip(names, values.reshape(len(names), -1), strict=True))
    return pl.DataFrame(columns).select(pl.all().replace(MISSING, None))
