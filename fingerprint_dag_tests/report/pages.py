"""Making a report's input from recordings, and reading a page back."""

import base64
import html
import json
import re
import zlib

import numpy as np
import polars as pl

from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.packing import MISSING
from fingerprint_dag.report.traces import SCALES
from fingerprint_dag.schema import FRAMES, QUALITY, Recording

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


def bare(recording):
    """One vehicle, too briefly seen for a segment or an event, with no lane, leader or lateral position."""
    unknown = ("lane", "lane_change", "leader_id", "spacing_m", "time_headway_s", "lateral_m")
    return Recording(recording.info, without(first_vehicles(recording, 1), *unknown).frames.head(2))


def scored(profiler, recordings):
    """As `score --report` has it: no tables from training."""
    profiles = [profiler.profile(recording) for recording in recordings]
    return ReportData(
        settings=profiler.settings,
        simulated=any(recording.info.simulated for recording in recordings),
        recordings=lambda: recordings,
        reference=profiler.reference,
        quality=pl.DataFrame(schema=QUALITY),
        drivers=pl.concat(profile.drivers for profile in profiles),
        events=pl.concat(profile.observations.events for profile in profiles),
        labels=pl.concat(profiler.classifier.rule.table(profile.features.segments) for profile in profiles),
    )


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
