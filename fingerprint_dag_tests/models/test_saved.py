"""Saved classifiers outlive changes to the features and the recipe."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fingerprint_dag.behaviour import features as definitions
from fingerprint_dag.models import dataset
from fingerprint_dag.models.classifier import CARD_FILE
from fingerprint_dag.models.loading import load_classifier
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results
from fingerprint_dag_tests.released import unpack

# What the release gave for every 50th segment of `unseen`. A snapshot.
RELEASED = json.loads(Path(__file__).with_name("format_1_probabilities.json").read_bytes())


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return unpack("format_1", tmp_path_factory.mktemp("released"))


def test_the_exported_model_of_format_1_gives_its_homes_probabilities(released):
    found = load_classifier(released / "model").profile(
        Results.published(Home(released / "home"), "labels").features()[0]
    )
    both = pl.read_parquet(released / "expected" / "drivers.parquet").join(found, "vehicle_id")
    assert both["aggressive_probability"].n_unique() > 20
    np.testing.assert_allclose(both["aggressive_probability_right"], both["aggressive_probability"], rtol=0, atol=1e-9)


def test_all_five_models_of_format_1_give_the_same_probabilities(released, unseen):
    models = [load_classifier(file.parent) for file in released.glob("home/pieces/*/artifacts/model/classifier.json")]
    assert {model.card.model for model in models} == set(RELEASED)
    for model in models:
        found = model.predict(model.inputs(unseen), unseen.segments.gather_every(50))
        np.testing.assert_allclose(found, RELEASED[model.card.model], rtol=0, atol=1e-6)


@pytest.fixture
def saved(trained, tmp_path):
    trained.save(tmp_path)
    return tmp_path


def set_features(monkeypatch, features):
    for module in (definitions, dataset):
        monkeypatch.setattr(module, "FEATURES", features)


def test_features_may_be_added_and_reordered(trained, saved, unseen, monkeypatch):
    expected = trained.probabilities(unseen)
    today = {"new": pl.col("frames")} | dict(reversed(definitions.FEATURES.items()))
    set_features(monkeypatch, today)
    np.testing.assert_array_equal(load_classifier(saved).probabilities(unseen), expected)


def test_a_removed_feature_counts_as_unknown_and_is_named(trained, saved, unseen, monkeypatch):
    table = trained.inputs(unseen)
    table[:, trained.card.features.index("vehicle_width")] = np.nan
    set_features(monkeypatch, {name: each for name, each in definitions.FEATURES.items() if name != "vehicle_width"})
    with pytest.warns(UserWarning, match="vehicle_width, which no longer exists"):
        found = load_classifier(saved).probabilities(unseen)
    np.testing.assert_array_equal(found, trained.predict(table, unseen.segments))


def test_a_recipes_fields_may_be_added_and_removed(trained, saved):
    stored = json.loads((saved / CARD_FILE).read_bytes())
    recipe = stored["recipe"]
    recipe |= {"since_removed": 1}
    del recipe["max_gradient_norm"]
    (saved / CARD_FILE).write_text(json.dumps(stored))
    assert load_classifier(saved).card == trained.card
