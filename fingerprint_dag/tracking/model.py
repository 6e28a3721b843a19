"""The model that a home scores with: its champion, or a saved folder."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from fingerprint_dag.extensions import import_extensions
from fingerprint_dag.scoring.model import Model
from fingerprint_dag.settings.loading import build_settings, read_settings_file
from fingerprint_dag.sources.inputs import PathLike
from fingerprint_dag.store.home import Home
from fingerprint_dag.tracking.location import PROFILER_IN_MODEL


def load_model(folder: PathLike | None, home: Home, asked: Mapping[str, Any], replacing: Collection[str] = ()) -> Model:
    """The model saved in `folder`, or else the home's champion. `replacing` names settings of the home's to ignore."""
    of_home = {name: value for name, value in read_settings_file(home.settings_file).items() if name not in replacing}
    own = build_settings(of_home, asked)
    import_extensions(home.root, own.extensions)  # a model that was trained with own features finds them there
    if folder is None:
        from fingerprint_dag.tracking.registry import champion_folder

        with champion_folder(home, own.mlflow_uri) as (copy, name):
            return Model.load(copy, name).with_settings(of_home, asked)
    folder = Path(folder).expanduser()
    saved = folder / PROFILER_IN_MODEL if (folder / PROFILER_IN_MODEL).is_dir() else folder
    return Model.load(saved, folder.resolve().name).with_settings(of_home, asked)
