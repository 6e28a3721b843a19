"""The inputs and settings that a run's results come from."""

from functools import cached_property
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from fingerprint_dag.settings import Settings
from fingerprint_dag.store.inputs import SAMPLE_NAME, Input
from fingerprint_dag.store.pieces import digest
from fingerprint_dag.trajectories.planning.recordings import RecordingPlan


class ParsedInput(BaseModel, frozen=True):
    """An input, and the rows that stand for it: its own, or if it has become unreadable its last good ones."""

    input: Input
    piece: str | None = None
    digest: str | None = None  # of the file that the piece was read from
    problem: str | None = None
    refused: str | None = None  # a digest of the reading that met the problem, if repeating it is no use


class Plan(BaseModel, frozen=True):
    version: str  # of the release that made it
    settings: Annotated[Settings, BeforeValidator(lambda values: Settings.from_stored(dict(values)))]
    home_settings: str  # a digest of settings.toml's values, by which the sensor sees an edit
    code: str = ""  # a digest of the assets' versions and of the other files that they read, likewise
    one_off: bool  # the results depend on settings that are not the home's own
    sources: list[ParsedInput]
    recordings: list[RecordingPlan]
    simulated_left_out: int = 0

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
    def file_names(self) -> dict[str, str]:
        """By the file's digest."""
        return {source.digest: source.input.name for source in self.sources if source.digest}
