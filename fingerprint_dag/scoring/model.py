"""A trained model as users hold it: the champion or a saved folder, with the settings to score by."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import polars as pl

from fingerprint_dag.behaviour.measure import measure
from fingerprint_dag.drivers.observation.observe import Observations, observe
from fingerprint_dag.drivers.observation.speeding import Speeding
from fingerprint_dag.drivers.people import people_table
from fingerprint_dag.drivers.profiler import Profiler
from fingerprint_dag.errors import NONE_SELECTED, InputError, UsageError, unless_damaged
from fingerprint_dag.fingerprints.encoding import fingerprints
from fingerprint_dag.report.data import ModelOrigin, ReportData
from fingerprint_dag.schema import Recording
from fingerprint_dag.scoring import PROVENANCE_FILE
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.cleaning import CleaningSettings
from fingerprint_dag.settings.loading import build_settings
from fingerprint_dag.settings.operation import OperationSettings
from fingerprint_dag.settings.reading import SourceSettings
from fingerprint_dag.sources.inputs import PathLike, Source, Upload, paths_or_rows
from fingerprint_dag.study.ratings.inputs import feature_means, rating_inputs
from fingerprint_dag.study.ratings.model import RatingModel
from fingerprint_dag.threads import RECORDINGS_AT_ONCE, map_ahead
from fingerprint_dag.trajectories.joining import join_recordings
from fingerprint_dag.trajectories.load import load_recordings, recordings_of, warn_of_findings
from fingerprint_dag.wording import listed

# The two that are left out change what a feature means, so the model's thresholds would no longer fit.
_FREE = {*CleaningSettings.model_fields, "device"} - {"min_lane_stay_frames", "derivation_frames"}
OTHER_ENCODER = "This model was trained with another encoder, so ratings are predicted without fingerprints."

Tables = dict[str, pl.DataFrame]


@dataclass(frozen=True)
class Scored:
    drivers: pl.DataFrame
    quality: pl.DataFrame
    notes: list[str]
    simulated: bool
    fingerprints: pl.DataFrame | None  # this and the next where they were asked for
    report: ReportData | None


@dataclass(frozen=True, repr=False)
class Model:
    """A trained profiler, with its settings, scaler and thresholds."""

    profiler: Profiler
    name: str
    settings: Settings  # the model's own, but for how files are read and which vehicles are selected
    provenance: dict[str, Any] | None  # the release, inputs, thresholds and settings of its training
    rating: RatingModel | None  # of the researcher's own ratings

    @classmethod
    def load(cls, folder: Path, name: str) -> Self:
        """It reads rows as its training did."""
        profiler, record = Profiler.load(folder), folder / PROVENANCE_FILE
        with unless_damaged(record, "Copy the model again, or delete that file."):
            provenance = dict(json.loads(record.read_bytes())) if record.exists() else None
        return cls(profiler, name, profiler.settings, provenance, RatingModel.load(folder))

    def with_settings(self, of_home: Mapping[str, Any], asked: Mapping[str, Any]) -> Self:
        """How to read files is the home's to say, and whom to select the caller's. The rest was fixed by training."""
        reading, trained = {*SourceSettings.model_fields, *OperationSettings.model_fields}, self.profiler.settings
        of_home = {name: value for name, value in of_home.items() if name in reading}
        settings = build_settings(trained.model_dump(exclude=reading), of_home, asked)
        for name in set(asked) - reading - _FREE:
            if getattr(settings, name) != (value := getattr(trained, name)):
                raise UsageError(f"The model was trained with {name}={value}. Train again to change it.")
        return replace(self, settings=settings)

    def profile(self, source: Source) -> pl.DataFrame:
        """The `drivers` table for these rows. What is found in them comes as warnings.

        >>> "aggressiveness_score" in api.load_model().profile(api.SAMPLE)
        True
        """
        scored = self.score(source)
        warn_of_findings(scored.quality, scored.notes)
        return scored.drivers

    def score(self, source: "Source | Upload", *, with_fingerprints: bool = False, with_report: bool = False) -> Scored:
        """As `profile`, with the findings as a table: the result has `drivers`, `quality` and `notes`."""
        profiler, rows = self.profiler, source if isinstance(source, Upload) else paths_or_rows(source)
        infos, quality = [], []

        def loaded() -> Iterator[Recording]:
            for recording, findings in load_recordings(rows, self.settings):
                infos.append(recording.info)
                quality.append(findings)
                yield recording

        recordings: Iterable[Recording] = join_recordings(loaded())
        if with_report:
            recordings = list(recordings)
        # In two steps, since a long recording's frames and the comparison of its drivers do not fit in memory together.
        first_step = partial(self._measure, with_fingerprints or with_report or bool(self.rating), with_report)
        measured = map_ahead(first_step, recordings, RECORDINGS_AT_ONCE)
        parts = list(map_ahead(self._compare, measured, RECORDINGS_AT_ONCE))
        tables = {name: pl.concat((part[name] for part in parts), how="diagonal_relaxed") for name in parts[0]}
        speeding = Speeding.among([tables.pop("visits")], profiler.settings)
        tables["events"] = speeding.in_events(tables["events"])
        if (drivers := speeding.in_drivers(tables["drivers"])).is_empty():
            raise InputError(NONE_SELECTED)
        kinds, derived = {True: "derived from positions", False: "reported"}, profiler.acceleration_derived
        unlike = [f"{one.site} {one.name}" for one in infos if one.acceleration_derived != derived]
        notes, learnt = [], tables.get("fingerprints")
        if profiler.classifier and unlike:
            notes.append(
                f"Acceleration is {kinds[not derived]} in {listed(unlike, 3)}, but was "
                f"{kinds[derived]} in training, so aggressive_probability is not comparable."
            )
        if self.rating:
            comparable = profiler.adaptation is None or profiler.adaptation.weights is not None
            inputs = rating_inputs(drivers, [tables["feature_means"]], learnt if comparable else None)
            drivers = drivers.hstack(self.rating.predict(inputs))
            notes += [] if comparable else [OTHER_ENCODER]
        tables, report = tables | {"drivers": drivers, "quality": pl.concat(quality)}, None
        if with_report:
            tables["people"] = people_table(drivers, learnt, profiler.reference)
            origin = ModelOrigin(self.name, profiler.simulated, self.provenance)
            report = ReportData.of(
                tables,
                settings=self.settings,
                recordings=lambda: recordings,
                reference=profiler.reference,
                model=origin,
            )
        return Scored(drivers, tables["quality"], notes, any(info.simulated for info in infos), learnt, report)

    def fingerprints(self, source: Source) -> pl.DataFrame:
        """The `fingerprints` table for these rows, comparable with that of the home that trained this model.

        >>> api.load_model().fingerprints(api.SAMPLE).columns[3:]
        ['seconds', 'signals', 'fingerprint']
        """
        recordings = join_recordings(recordings_of(source, self.settings))
        return pl.concat([fingerprints(each, self.profiler.settings, self.profiler.adaptation) for each in recordings])

    def save(self, folder: PathLike) -> None:
        """Write the model as a plain folder, for `load_model` and `fingerprint score --model`."""
        folder = Path(folder).expanduser()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UsageError(f"{folder} exists and is not an empty folder. Choose a new one.")
        folder.mkdir(parents=True, exist_ok=True)
        if self.rating:
            self.rating.save(folder)
        self.profiler.save(folder)
        if self.provenance:
            (folder / PROVENANCE_FILE).write_text(json.dumps(self.provenance, indent=1))

    def __repr__(self) -> str:
        profiler, files = self.profiler, [each["file"] for each in (self.provenance or {}).get("inputs", [])]
        gives = ["the score and the traits"]
        gives += ["aggressive_probability"] * bool(profiler.classifier) + ["predicted_rating"] * bool(self.rating)
        return (
            f"Model {self.name!r}\n"
            f"  trained on {profiler.reference.vehicles:,} {'simulated' if profiler.simulated else 'real'} vehicles"
            f"{f' of {listed(files, 1)}' if files else ''}\n  gives {', '.join(gives)}"
        )

    def _measure(self, with_fingerprints: bool, with_report: bool, recording: Recording) -> tuple[Observations, Tables]:
        """All that is needed of a recording's frames."""
        profiler, settings = self.profiler, self.profiler.settings
        if profiler.simulated and not recording.info.simulated and not self.settings.pool_simulated:
            raise InputError(
                "This model was trained on simulated data, and these rows are real. Train on real files with "
                "`fingerprint run FILE`, or ask for it with --set pool_simulated=true."
            )
        features, observations = measure(recording, settings), observe(recording, settings)
        tables = {"verdicts": profiler.verdicts(features), "events": observations.events, "visits": observations.visits}
        if with_fingerprints:
            tables["fingerprints"] = fingerprints(recording, settings, profiler.adaptation)
        if self.rating:
            tables["feature_means"] = feature_means(features)
        if with_report:
            tables["conflicts"] = observations.conflicts
        if with_report and profiler.classifier:
            tables["labels"] = profiler.classifier.rule.table(features.segments)
        return observations, tables

    def _compare(self, measured: tuple[Observations, Tables]) -> Tables:
        observations, tables = measured
        return tables | {"drivers": self.profiler.drivers(observations, tables["verdicts"])}
