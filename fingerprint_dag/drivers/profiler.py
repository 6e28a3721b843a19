"""Everything that turns a cleaned recording into the drivers table, and the plain folder it is saved as."""

import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Self

import polars as pl
from safetensors import SafetensorError

from fingerprint_dag.behaviour.measure import Features
from fingerprint_dag.drivers.observation.observe import Observations
from fingerprint_dag.drivers.reference.scores import Reference
from fingerprint_dag.errors import InputError
from fingerprint_dag.fingerprints.adaptation import Adaptation
from fingerprint_dag.models.classifier import Classifier
from fingerprint_dag.models.loading import load_classifier
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.settings import Settings, result_values

FORMAT = 4
CARD_FILE = "profiler.json"
ADAPTATION_FILE = "adaptation.json"
NO_VERDICTS = pl.DataFrame(
    schema={"vehicle_id": pl.String, "aggressive_probability": pl.Float64, "seconds_observed": pl.Float64}
)


def drivers_table(profiles: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    """The `drivers` table, from the reference's description of a recording's vehicles and the classifier's."""
    drivers = profiles.join(verdicts, "vehicle_id", "left", maintain_order="left")
    first = [*VEHICLE_KEY, "aggressive_probability", "seconds_observed"]
    return drivers.select(*first, pl.exclude(first)).with_columns(pl.col("seconds_observed").fill_null(0))


@dataclass(frozen=True)
class Profiler:
    settings: Settings
    classifier: Classifier | None  # the transformer, if it was trained
    reference: Reference
    simulated: bool  # fitted to simulated data
    acceleration_derived: bool  # fitted to acceleration derived from positions, rather than reported
    adaptation: Adaptation | None = None

    def verdicts(self, features: Features) -> pl.DataFrame:
        return self.classifier.profile(features).drop("site", "recording") if self.classifier else NO_VERDICTS

    def drivers(self, observations: Observations, verdicts: pl.DataFrame) -> pl.DataFrame:
        """One row for each studied vehicle of a recording."""
        return drivers_table(self.reference.describe(observations), verdicts)

    def save(self, folder: Path) -> None:
        if self.classifier:
            self.classifier.save(folder)
        self.reference.save(folder)
        if self.adaptation:
            (folder / ADAPTATION_FILE).write_text(self.adaptation.model_dump_json(), encoding="utf-8")
        card = {
            "format": FORMAT,
            "version": version("fingerprint-dag"),
            "has_classifier": self.classifier is not None,
            "simulated": self.simulated,
            "acceleration_derived": self.acceleration_derived,
            "settings": result_values(self.settings),
        }
        # Written last, so that a folder whose saving was cut short does not pass for a model.
        (folder / CARD_FILE).write_text(json.dumps(card, indent=2), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / CARD_FILE).is_file():
            raise InputError(f"{folder} is not a saved model: it has no {CARD_FILE}. Give the folder that holds one.")
        try:
            card = json.loads((folder / CARD_FILE).read_bytes())
            if card["format"] > FORMAT:
                raise InputError(
                    f"The model in {folder} has format {card['format']}, and this version of fingerprint-dag reads "
                    f"up to format {FORMAT}. Upgrade fingerprint-dag."
                )
            classifier = load_classifier(folder) if card.get("has_classifier", True) else None  # format 1 always had
            parts = Settings.from_stored(card["settings"]), classifier, Reference.load(folder)
            file = folder / ADAPTATION_FILE
            adaptation = Adaptation.model_validate_json(file.read_bytes()) if file.exists() else None
            return cls(*parts, card["simulated"], card["acceleration_derived"], adaptation)
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            raise InputError(f"The model in {folder} is damaged ({cause}). Copy it or train it again.") from error
