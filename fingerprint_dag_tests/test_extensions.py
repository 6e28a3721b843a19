import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fingerprint_dag import extensions
from fingerprint_dag.behaviour.measure import measure
from fingerprint_dag.errors import UsageError
from fingerprint_dag.extensions import declared_in, import_extensions
from fingerprint_dag.models.evaluation import train_model
from fingerprint_dag.models.loading import load_classifier
from fingerprint_dag_tests.homes import fingerprint, quick_home, table, write_recording
from fingerprint_dag_tests.models.traffic import changed, dataset_of, silent, traffic

EXAMPLE = re.search(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/extensions.md").read_text(), re.S)[1]
HEADER = "import polars as pl\nfrom torch import nn\nfrom fingerprint_dag.extensions import *\n"
TINY = changed(train_steps=2, network_width=8, feed_forward_width=8, device="cpu")


@pytest.fixture(autouse=True)
def imported(monkeypatch):
    """Clearing it stands for a new process."""
    monkeypatch.setattr(extensions, "_imported", {})
    return extensions._imported


@pytest.fixture
def load(tmp_path):
    def write_and_import(code):
        (tmp_path / "mine.py").write_text(code)
        return declared_in(import_extensions(tmp_path, ["mine.py"]))

    return write_and_import


def test_a_feature_is_computed_within_each_sub_window(load):
    recording = traffic(12)
    dataset = dataset_of(recording, extensions=load(EXAMPLE))
    by_window = recording.frames["accel_mps2"].to_numpy().reshape(-1, 25)
    assert dataset.feature_names[27:] == ["peak_jerk"]
    np.testing.assert_allclose(dataset.inputs[: len(by_window), 27], 10 * np.abs(np.diff(by_window)).max(1), rtol=1e-6)


def test_a_division_by_zero_is_unknown(load):
    own = load(HEADER + "@window_feature\ndef broken():\n    return 1 / pl.col('position_m').mean()")
    assert np.isnan(dataset_of(traffic(12), extensions=own).inputs[:, 27]).all()


@pytest.mark.parametrize("name", ["svm", "gru", "transformer"])
def test_a_saved_model_names_its_extension_and_works_once_that_is_loaded(load, imported, tmp_path, name):
    model = train_model(name, dataset_of(traffic(), extensions=load(EXAMPLE)), TINY, silent).classifier
    model.save(tmp_path / "model")
    imported.clear()
    with pytest.raises(UsageError, match=r"needs peak_jerk from the extension mine\.py"):
        load_classifier(tmp_path / "model")

    load(EXAMPLE.replace(".max()", ".max()  # a comment changes nothing"))
    features, loaded = measure(traffic(5, seed=1), TINY), load_classifier(tmp_path / "model")
    np.testing.assert_array_equal(loaded.probabilities(features), model.probabilities(features))
    assert loaded.probabilities(measure(traffic(2, frames=10), TINY)).shape == (0,)

    load(EXAMPLE.replace(".max()", ".min()"))
    with pytest.raises(UsageError, match="another version of peak_jerk"):
        load_classifier(tmp_path / "model")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "@window_feature\ndef mine():\n return pl.col('speed').mean()",
            "mine in mine.py failed: ColumnNotFound.*speed",
        ),
        ("@window_feature\ndef mine():\n return pl.col('speed_mps')", "one number for a sub-window"),
        ("@window_feature\ndef speed_mean():\n return pl.len()", "speed_mean is a built-in feature"),
        ("@sklearn_model\ndef mine():\n from sklearn.svm import SVR\n return SVR()", "classifier, and returns SVR"),
        ("@torch_encoder\ndef mine(width):\n return nn.Linear(width, 3)", r"keep the shape \[2, 12, 8\]"),
        ("@torch_encoder\ndef mine(width):\n return nn.GRU(width, width)", "keep the shape .* and gives tuple"),
    ],
)
def test_a_mistake_in_an_extension_is_named(load, code, message):
    with pytest.raises(UsageError, match=message):
        train_model("mine", dataset_of(traffic(12), extensions=load(HEADER + code)), TINY, silent)


def test_an_encoder_with_its_own_dropout_repeats(load):
    load(HEADER + "@torch_encoder\ndef noisy(width):\n return nn.Dropout(0.5)")
    first, second = (train_model("noisy", dataset_of(traffic(12)), TINY, silent).predictions for _ in range(2))
    assert first.equals(second)


@pytest.mark.services
def test_the_documented_example_joins_a_run_and_scores_new_files(tmp_path, imported):
    home = quick_home(tmp_path / "home", 'extensions = ["mine.py"]\n')
    (home.root / "mine.py").write_text(EXAMPLE)
    file = write_recording(home.landing / "first.csv", 0)
    assert "svm" in fingerprint(home, "run")
    assert {"svm", "gru", "transformer"} < set(table(home, "metrics")["model"])

    imported.clear()
    fingerprint(home, "score", file, "--out", tmp_path / "scores.csv")
    found = pl.read_csv(tmp_path / "scores.csv")["aggressive_probability"]
    np.testing.assert_allclose(found, table(home, "drivers")["aggressive_probability"], atol=1e-6)
