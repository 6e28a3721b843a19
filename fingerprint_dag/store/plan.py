"""The inputs and settings that a run's results come from."""

from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from fingerprint_dag.settings import Settings, result_values
from fingerprint_dag.store.inputs import SAMPLE_NAME, Input
from fingerprint_dag.store.pieces import Piece, Pieces, digest
from fingerprint_dag.trajectories.planning.recordings import RecordingPlan


class ParsedInput(BaseModel, frozen=True):
    """An input, and the rows that stand for it: its own, or if it has become unreadable its last good ones."""

    input: Input
    piece: str | None = None
    digest: str | None = None  # of the file that the piece was read from
    problem: str | None = None
    is_side_file: bool = False  # the problem is only that it holds no trajectories
    is_erased: bool = False  # it holds only erased people, and no plan lists it
    refused: str | None = None  # a digest of the reading that met the problem, if repeating it is no use


class Plan(BaseModel, frozen=True):
    version: str  # of the release that made it
    settings: Annotated[Settings, BeforeValidator(lambda values: Settings.from_stored(dict(values)))]
    home_settings: str  # a digest of settings.toml's values. Until it changes, a run's own settings stand.
    one_off: bool  # the results depend on settings that are not the home's own
    sources: list[ParsedInput]
    recordings: list[RecordingPlan]
    shard_starts: list[int] = []  # the first of `recordings` in each shard
    may_join: bool = True  # small recordings may share a table
    simulated_left_out: int = 0

    @cached_property
    def shards(self) -> list[list[RecordingPlan]]:
        return [self.recordings[start:stop] for start, stop in pairwise([*self.shard_starts, None])]

    @property
    def problems(self) -> dict[str, str]:
        """By its name, why a file cannot be read. Loggers write files of no known kind beside their trips."""
        has_trips = any(recording.conventions.trip for recording in self.recordings)
        return {
            each.input.name: each.problem
            for each in self.sources
            if each.problem and not (has_trips and each.is_side_file)
        }

    @property
    def uses_sample(self) -> bool:
        return any(source.input.name == SAMPLE_NAME for source in self.sources)

    @property
    def simulated(self) -> bool:
        return any(recording.simulated for recording in self.recordings)

    @cached_property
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


def deciding_values(settings: Settings) -> dict[str, object]:
    """The settings that decide what is made, as opposed to where and when."""
    values = result_values(settings) | settings.model_dump(include={"pool_simulated", "extensions"})
    return {name: value for name, value in values.items() if name != "device"}


def settings_digest(settings: Settings) -> str:
    return digest(settings.model_dump(exclude_defaults=True))  # so that a release may add a setting


def store_plan(plan: Plan, pieces: Pieces) -> str:
    """Returns the name of its piece."""
    name = f"plan-{digest(text := plan.model_dump_json())}"
    pieces.make(name, lambda folder: {"bytes": (folder / "plan.json").write_text(text, encoding="utf-8")})
    return name


@lru_cache(maxsize=4)  # that of 30,000 trips takes most of a second
def read_plan(piece: Piece) -> Plan:
    return Plan.model_validate_json((piece.folder / "plan.json").read_bytes())
