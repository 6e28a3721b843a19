"""The stages of a run, and the names of the pieces that given inputs and settings call for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from fingerprint_dag.models.names import MODELS, NETWORKS
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.behaviour import FeatureSettings, LabelSettings, SegmentSettings
from fingerprint_dag.settings.cleaning import CleaningSettings
from fingerprint_dag.settings.group import Group
from fingerprint_dag.settings.observation import ObservationSettings
from fingerprint_dag.settings.profiles import ProfileSettings
from fingerprint_dag.settings.reading import SourceSettings
from fingerprint_dag.settings.training import BaselineSettings, FoldSettings, NetworkSettings
from fingerprint_dag.store.inputs import SAMPLE_NAME, Input
from fingerprint_dag.store.pieces import digest
from fingerprint_dag.trajectories.recordings import RecordingPlan

SOURCE_VERSION = 2


class ParsedInput(BaseModel, frozen=True):
    """An input, and the rows that stand for it: its own, or if it has become unreadable its last good ones."""

    input: Input
    piece: str | None = None
    digest: str | None = None  # of the file that the piece was read from
    problem: str | None = None
    refused: str | None = None  # a digest of the reading that met the problem, if repeating it is no use


@dataclass(frozen=True)
class Stage:
    needs: tuple[str, ...]
    groups: tuple[type[Group], ...] = ()
    per_recording: bool = False
    also: Callable[["Plan"], Any] = lambda plan: None  # whatever else its result depends on
    version: int = 1  # raise it when the stage's results change, so that stored pieces are redone


def _logged(*needs: str) -> Stage:
    return Stage(needs, also=lambda plan: plan.tracking_store)


STAGES: dict[str, Stage] = {
    "trajectories": Stage((), (CleaningSettings,), per_recording=True),
    "quality": Stage(
        ("trajectories",),
        also=lambda plan: [plan.settings.segment_frames, [(s.input.name, s.piece, s.problem) for s in plan.sources]],
    ),
    "segments": Stage(("trajectories",), (SegmentSettings,), per_recording=True),
    "sub_window_features": Stage(("segments",), (FeatureSettings,), per_recording=True),
    "segment_features": Stage(("sub_window_features",), per_recording=True),
    "labels": Stage(("segment_features",), (LabelSettings,)),
    **{
        name: Stage(("labels",), (FoldSettings, NetworkSettings if name in NETWORKS else BaselineSettings))
        for name in MODELS
    },
    "cross_site": Stage(("labels",), (FoldSettings, NetworkSettings)),
    "observations": Stage(("trajectories",), (ObservationSettings,), per_recording=True, version=2),
    "reference": Stage(("observations",), (ProfileSettings,)),
    "profiler": Stage(("transformer", "reference")),
    "drivers": Stage(("profiler", "segment_features", "observations"), per_recording=True),
    "validation": Stage(("drivers", "labels"), also=lambda plan: plan.truth),
    "report": Stage(("quality", "validation", "cross_site", *MODELS)),
    **{f"logged_{name}": _logged(name) for name in (*MODELS, "cross_site", "profiler")},
    "logged_validation": _logged("validation", "logged_profiler"),
    "logged_report": _logged("report", "logged_profiler"),
    "champion": Stage(("logged_profiler",), also=lambda plan: [plan.one_off, plan.settings.promotion_margin]),
}


class Plan(BaseModel, frozen=True):
    """All that a run's results depend on."""

    version: str  # of the release that made it
    settings: Settings
    home_settings: str  # a digest of settings.toml's values, by which the sensor sees an edit
    one_off: bool  # the results depend on settings that are not the home's own
    sources: list[ParsedInput]
    recordings: list[RecordingPlan]
    simulated_left_out: int = 0
    truth: list[str] = []  # digests of the files in which the simulator left its planted values
    tracking_store: str

    @property
    def uses_sample(self) -> bool:
        return any(source.input.name == SAMPLE_NAME for source in self.sources)

    @property
    def simulated(self) -> bool:
        return any(recording.simulated for recording in self.recordings)

    @property
    def data_digest(self) -> str:
        return digest(sorted({file for recording in self.recordings for file, _ in recording.parts}))

    @cached_property
    def source_pieces(self) -> dict[str, str]:
        """The piece that holds each file's rows, by the file's digest."""
        return {source.digest: source.piece for source in self.sources if source.digest and source.piece}

    @cached_property
    def pieces(self) -> dict[str, list[str]]:
        """The names of each stage's pieces: one, or one for each recording."""
        names: dict[str, list[str]] = {}
        for name, stage in STAGES.items():
            settings = [group.values_in(self.settings) for group in stage.groups]
            common = digest(stage.version, settings, stage.also(self))
            if stage.per_recording:
                inputs = [self._inputs_of(stage, index, names) for index in range(len(self.recordings))]
            else:
                inputs = [[names[need] for need in stage.needs]]
            names[name] = [f"{name}-{digest(common, each)}" for each in inputs]
        return names

    def _inputs_of(self, stage: Stage, index: int, names: dict[str, list[str]]) -> list[Any]:
        if stage.needs:
            return [names[need][index if STAGES[need].per_recording else 0] for need in stage.needs]
        recording = self.recordings[index]
        return [recording.model_dump(mode="json"), [self.source_pieces[file] for file, _ in recording.parts]]


def source_piece(file: Input, settings: Settings) -> str:
    return f"source-{digest(SOURCE_VERSION, file.digests, SourceSettings.values_in(settings))}"


def with_upstream(stages: Iterable[str]) -> list[str]:
    """These stages and all that they need, in an order in which they can be made."""
    wanted = set(stages)
    for name in reversed(STAGES):
        if name in wanted:
            wanted.update(STAGES[name].needs)
    return [name for name in STAGES if name in wanted]
