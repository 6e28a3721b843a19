"""The assets as plain data, so that the command line can select among them without importing Dagster."""

from collections.abc import Iterable
from dataclasses import dataclass

from fingerprint_dag.models.names import MODELS
from fingerprint_dag.store.plan import STAGES
from fingerprint_dag.store.results import TABLES, check_table_name

SOURCE_FILES = "source_files"


@dataclass(frozen=True)
class Artifact:
    name: str
    group: str
    description: str
    stages: tuple[str, ...]
    checks: tuple[str, ...] = ()
    partitioned: bool = False


MODEL_DESCRIPTIONS = {
    "logistic": "Logistic regression on a segment's sub-window features",
    "forest": "A random forest on a segment's sub-window features",
    "boosting": "Gradient boosting on pooled sub-window statistics",
    "lstm": "An LSTM over a segment's sub-windows",
    "transformer": "The paper's transformer over a segment's sub-windows",
}
CHECK_DESCRIPTIONS = {
    "unique_keys": "No two rows share a key.",
    "unbroken_tracks": "Each track is one vehicle's consecutive frames.",
    "finite_values": "Every value is finite or null.",
    "finite_model_input": "Everything the model was given is finite.",
    "folds_share_no_vehicle": "No vehicle is on both sides of a split.",
}

ARTIFACTS = [
    Artifact(
        "trajectories",
        "data",
        "One row is one cleaned frame of a studied vehicle, in SI units at 10 Hz.",
        ("trajectories",),
        ("unique_keys", "unbroken_tracks"),
    ),
    Artifact(
        "quality", "data", "One row is a count of what reading and cleaning did to a file or recording.", ("quality",)
    ),
    Artifact(
        "segments",
        "behaviour",
        "One row is 30 s of one unbroken track. A vehicle's segments all lie in one of 16 partitions.",
        ("segments",),
        ("unique_keys",),
        partitioned=True,
    ),
    Artifact(
        "sub_window_features",
        "behaviour",
        "One row is the 27 features of one 2.5 s sub-window of a segment: the models' input.",
        ("sub_window_features",),
        ("finite_values",),
        partitioned=True,
    ),
    Artifact(
        "segment_features",
        "behaviour",
        "One row is the 27 features of a whole segment.",
        ("segment_features",),
        ("finite_values",),
        partitioned=True,
    ),
    Artifact(
        "labels",
        "behaviour",
        "One row is a segment's proxy label, from the paper's rule.",
        ("labels",),
        ("unique_keys",),
    ),
    *(
        Artifact(
            name,
            "models",
            f"{MODEL_DESCRIPTIONS[name]}: cross-validated by vehicle, fitted on all data, and logged to MLflow.",
            (name, f"logged_{name}"),
            ("finite_model_input", "folds_share_no_vehicle"),
        )
        for name in MODELS
    ),
    Artifact(
        "predictions", "models", "One row is one model's probability for a segment it was not trained on.", MODELS
    ),
    Artifact("metrics", "models", "One row is one model's agreement with the rule in one fold, or in all.", MODELS),
    Artifact("early_calls", "models", "One row is a network's agreement with the rule from a segment's start.", MODELS),
    Artifact(
        "cross_site",
        "models",
        "One row is the transformer trained on one site and tested on another. Empty with one site.",
        ("cross_site", "logged_cross_site"),
    ),
    Artifact("observations", "drivers", "What each driver did, and in what traffic.", ("observations",)),
    Artifact("events", "drivers", "One row is a safety event, such as tailgating or hard braking.", ("observations",)),
    Artifact("following_episodes", "drivers", "One row is a stretch behind one leader.", ("observations",)),
    Artifact("lane_changes", "drivers", "One row is a lane change, with the gaps it accepted.", ("observations",)),
    Artifact(
        "driver_reference",
        "drivers",
        "How drivers behave in given traffic: what traits are measured against.",
        ("reference",),
    ),
    Artifact(
        "driver_profiler",
        "drivers",
        "The transformer and the reference as one MLflow model, from raw rows to profiles.",
        ("profiler", "logged_profiler"),
    ),
    Artifact(
        "drivers",
        "drivers",
        "One row is a vehicle's profile: probability, score, style and traits.",
        ("drivers",),
        ("unique_keys",),
    ),
    Artifact(
        "validation",
        "drivers",
        "One row is a test, on this data, of whether the score describes the driver and not the traffic.",
        ("validation", "logged_validation"),
    ),
    Artifact(
        "report",
        "results",
        "One offline HTML page of the data, the drivers and the models.",
        ("report", "logged_report"),
    ),
    Artifact(
        "champion", "results", "The profiler's version in the registry, and whether it was promoted.", ("champion",)
    ),
]
BY_NAME = {artifact.name: artifact for artifact in ARTIFACTS}


def dependencies(artifact: Artifact) -> list[str]:
    """The assets directly upstream. A stage belongs to the first asset that lists it."""
    owners = {stage: each.name for each in reversed(ARTIFACTS) for stage in each.stages}
    own = [stage for stage in artifact.stages if owners[stage] == artifact.name]
    stages = [need for stage in own for need in STAGES[stage].needs] if own else artifact.stages
    return sorted({owners[stage] for stage in stages} - {artifact.name}) or [SOURCE_FILES]


def selection(until: str | None) -> list[str]:
    """Every asset, or the tables from the first down to `until` with all that they need, and `quality`."""
    if until is None:
        return [SOURCE_FILES, *BY_NAME]
    check_table_name(until)
    tables = list(TABLES)
    wanted = {*tables[: tables.index(until) + 1], "quality"}
    for artifact in reversed(ARTIFACTS):
        if artifact.name in wanted:
            wanted.update(dependencies(artifact))
    return [name for name in (SOURCE_FILES, *BY_NAME) if name in wanted]


def stages_of(assets: Iterable[str]) -> set[str]:
    return {stage for name in assets if name in BY_NAME for stage in BY_NAME[name].stages}
