"""A trained model as users hold it: the champion or a saved folder, with the settings to score by."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from fingerprint_dag.errors import UsageError, unless_damaged
from fingerprint_dag.extensions import import_extensions
from fingerprint_dag.settings import Settings
from fingerprint_dag.settings.cleaning import CleaningSettings
from fingerprint_dag.settings.loading import build_settings, read_settings_file
from fingerprint_dag.settings.operation import OperationSettings
from fingerprint_dag.settings.reading import SourceSettings
from fingerprint_dag.sources.inputs import PathLike, Source, Upload, paths_or_rows
from fingerprint_dag.store.home import Home
from fingerprint_dag.study.ratings.model import RatingModel
from fingerprint_dag.tracking.location import PROFILER_IN_MODEL, PROVENANCE_FILE
from fingerprint_dag.trajectories.finding_warnings import recordings_of, warn_of_findings

if TYPE_CHECKING:
    from fingerprint_dag.drivers.profiler import Profiler
    from fingerprint_dag.drivers.scoring import Scored
    from fingerprint_dag.study.ratings.prediction import OnMeasured

# The two that are left out change what a feature means, so the model's thresholds would no longer fit.
_FREE = {*CleaningSettings.model_fields, "device"} - {"min_lane_stay_frames", "derivation_frames"}


@dataclass(frozen=True, repr=False)
class Model:
    """A trained profiler, with its settings, scaler and thresholds."""

    profiler: "Profiler"
    name: str
    settings: Settings  # the model's own, but for how files are read and which vehicles are selected
    provenance: dict[str, Any] | None  # the release, inputs, thresholds and settings of its training
    rating: RatingModel | None = None  # of the researcher's own ratings

    def profile(self, source: Source) -> pl.DataFrame:
        """The `drivers` table for these rows. What is found in them comes as warnings.

        >>> "aggressiveness_score" in api.load_model().profile(api.SAMPLE)
        True
        """
        scored = self.score(source)
        warn_of_findings(scored.quality, scored.notes)
        return scored.drivers

    def score(
        self,
        source: "Source | Upload",
        on_measured: "OnMeasured" = lambda recording, measured: None,
        with_fingerprints: bool = False,
    ) -> "Scored":
        """As `profile`, with the findings as a table: the result has `drivers`, `quality` and `notes`."""
        from fingerprint_dag.study.ratings.prediction import score_and_rate

        rows = source if isinstance(source, Upload) else paths_or_rows(source)
        return score_and_rate(self.profiler, self.rating, rows, self.settings, on_measured, with_fingerprints)

    def fingerprints(self, source: Source) -> pl.DataFrame:
        """The `fingerprints` table for these rows, comparable with that of the home that trained this model.

        >>> api.load_model().fingerprints(api.SAMPLE).columns[3:]
        ['seconds', 'signals', 'fingerprint']
        """
        return pl.concat(map(self.profiler.fingerprints, recordings_of(source, self.settings)))

    def save(self, folder: PathLike) -> None:
        """Write the model as a plain folder, for `load_model` and `fingerprint score --model`."""
        folder = Path(folder).expanduser()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UsageError(f"{folder} exists and is not an empty folder. Choose a new one.")
        if self.rating:
            folder.mkdir(parents=True, exist_ok=True)
            self.rating.save(folder)
        self.profiler.save(folder)
        if self.provenance:
            (folder / PROVENANCE_FILE).write_text(json.dumps(self.provenance, indent=1))

    def __repr__(self) -> str:
        profiler, files = self.profiler, [each["file"] for each in (self.provenance or {}).get("inputs", [])]
        more = f" and {len(files) - 1:,} more" if len(files) > 1 else ""
        lines = [
            f"Model {self.name!r}",
            f"  trained on {profiler.reference.vehicles:,} {'simulated' if profiler.simulated else 'real'} vehicles"
            + (f" of {files[0]}{more}" if files else ""),
            "  gives the score and the traits"
            + (", aggressive_probability" if profiler.classifier else "")
            + (", predicted_rating" if self.rating else ""),
        ]
        return "\n".join(lines)


def load_model(
    folder: PathLike | None = None, *, home: PathLike | None = None, replacing: Collection[str] = (), **settings: Any
) -> Model:
    """The model saved in `folder`, or else the home's champion. `replacing` names settings of the home's to ignore."""
    found = Home.find(home)
    of_home = {name: value for name, value in read_settings_file(found.settings_file).items() if name not in replacing}
    own = build_settings(of_home, settings)
    import_extensions(found.root, own.extensions)  # a model that was trained with own features finds them there
    if folder is None:
        from fingerprint_dag.tracking.registry import champion_folder

        with champion_folder(found, own.mlflow_uri) as (copy, name):
            return _load(copy, name, of_home, settings)
    folder = Path(folder).expanduser()
    inside_mlflow_model = folder / PROFILER_IN_MODEL
    return _load(
        inside_mlflow_model if inside_mlflow_model.is_dir() else folder, folder.resolve().name, of_home, settings
    )


def _load(folder: Path, name: str, of_home: Mapping[str, Any], asked: Mapping[str, Any]) -> Model:
    from fingerprint_dag.drivers.profiler import Profiler

    profiler, record = Profiler.load(folder), folder / PROVENANCE_FILE
    with unless_damaged(record, "Copy the model again, or delete that file."):
        provenance = dict(json.loads(record.read_bytes())) if record.exists() else None
    settings = _scoring_settings(profiler.settings, of_home, asked)
    return Model(profiler, name, settings, provenance, RatingModel.load(folder))


def _scoring_settings(trained: Settings, of_home: Mapping[str, Any], asked: Mapping[str, Any]) -> Settings:
    """How to read files is the reader's to say, and whom to select the caller's. The rest was fixed by training."""
    reading = {*SourceSettings.model_fields, *OperationSettings.model_fields}
    settings = build_settings(
        trained.model_dump(exclude=reading), {name: of_home[name] for name in reading if name in of_home}, asked
    )
    for name in set(asked) - reading - _FREE:
        if getattr(settings, name) != getattr(trained, name):
            raise UsageError(f"The model was trained with {name}={getattr(trained, name)}. Train again to change it.")
    return settings
