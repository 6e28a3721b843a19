import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag.behaviour.features import FEATURE_NAMES
from fingerprint_dag.behaviour.measure import measure, window_rows
from fingerprint_dag.drivers.explain import explain_score
from fingerprint_dag.drivers.observation.observe import observe
from fingerprint_dag.drivers.profiler import Profiler
from fingerprint_dag.drivers.verdict import explain_verdict
from fingerprint_dag.errors import InputError
from fingerprint_dag.models.dataset import build_dataset
from fingerprint_dag.models.evaluation import fit_models
from fingerprint_dag.models.folds import everything
from fingerprint_dag.schema import Recording
from fingerprint_dag.settings import Settings

SETTINGS = Settings(train_steps=200, batch_size=32, device="cpu", mlflow_uri="https://user:secret@example.invalid")


@pytest.fixture(scope="module")
def features(sample):
    return measure(sample, SETTINGS)


@pytest.fixture(scope="module")
def profiler(features, reference):
    dataset = build_dataset([features], SETTINGS)
    (classifier,) = fit_models("transformer", dataset, [everything(dataset, SETTINGS)], SETTINGS, lambda _: None)
    return Profiler(SETTINGS, classifier, reference, simulated=True, acceleration_derived=False)


@pytest.fixture
def folder(profiler, tmp_path):
    profiler.save(tmp_path / "model")
    return tmp_path / "model"


def drivers_of(profiler, recording):
    settings = profiler.settings
    return profiler.drivers(observe(recording, settings), profiler.verdicts(measure(recording, settings)))


def test_a_loaded_profiler_gives_the_same_drivers(profiler, folder, sample, features, observations):
    loaded = Profiler.load(folder)
    table = drivers_of(loaded, sample)
    assert_frame_equal(table, profiler.drivers(observations, profiler.verdicts(features)), check_exact=True)
    assert table.columns[2:6] == ["vehicle_id", "aggressive_probability", "seconds_observed", "aggressiveness_score"]
    assert (loaded.simulated, loaded.settings.train_steps) == (True, 200)


def test_the_folder_holds_no_pickle_and_no_address(folder):
    assert {path.suffix for path in folder.iterdir()} == {".json", ".safetensors"}
    assert "secret" not in (folder / "profiler.json").read_text()


def test_a_newer_format_is_refused(folder):
    (folder / "profiler.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        Profiler.load(folder)


@pytest.mark.parametrize("name", ["profiler.json", "reference.json", "classifier.json", "network.safetensors"])
def test_a_damaged_or_missing_file_is_refused(folder, name):
    (folder / name).write_text("[1]")
    with pytest.raises(InputError, match="damaged"):
        Profiler.load(folder)
    (folder / name).unlink()
    with pytest.raises(InputError, match=name):
        Profiler.load(folder)


def test_a_glimpse_of_a_vehicle_has_a_row_but_no_verdict(profiler, sample):
    glimpse = Recording(sample.info, sample.frames.filter("studied").head(12))
    (row,) = drivers_of(profiler, glimpse).to_dicts()
    assert (row["aggressive_probability"], row["seconds_observed"]) == (None, 0)
    assert row["aggressiveness_score"] is None
    assert explain_verdict(profiler.classifier, measure(glimpse, SETTINGS), row["vehicle_id"]).attributions.is_empty()


def test_contributions_add_up_to_the_score(reference, drivers):
    totals = [50 + sum(reference.contributions(row).values()) for row in drivers.iter_rows(named=True)]
    assert totals == pytest.approx(drivers["aggressiveness_score"].to_list())


def test_an_explanation_names_the_main_trait_and_the_drivers_own_worst_event(reference, observations, drivers):
    row = drivers.row(drivers["tailgating_exposed_s"].arg_max(), named=True)
    own = observations.events.filter(vehicle_id=row["vehicle_id"], kind="tailgating", forced=False)
    sentences = explain_score(row, observations.events, reference)
    assert sentences[1].startswith("Raises")
    assert "shorter gap" in sentences[1]
    (tailgating,) = (sentence for sentence in sentences if sentence.startswith("Tailgating"))
    assert f"{own.height} event" in tailgating
    assert f"{own['peak'].min():.2f} s" in tailgating
    calmest = drivers.row(drivers["aggressiveness_score"].arg_min(), named=True)
    assert explain_score(calmest, observations.events, reference)[1].startswith("Lowers")


def test_removing_the_top_attributed_inputs_moves_the_verdict_more_than_removing_random_ones(profiler, features):
    classifier, random = profiler.classifier, np.random.default_rng(0)
    inputs, one_segment = classifier.inputs(features), pl.DataFrame({"first_window": [0]})
    average, moves = np.nanmean(inputs, axis=0), []
    draws = 30  # one alone may flip a verdict that is near its threshold
    for vehicle_id in features.segments["vehicle_id"].unique(maintain_order=True)[:20]:
        verdict = explain_verdict(classifier, features, vehicle_id)
        segment = features.segments.filter(vehicle_id=vehicle_id, start_frame=verdict.start_frame)
        shares = verdict.attributions.select(FEATURE_NAMES).to_numpy()
        assert FEATURE_NAMES[np.abs(shares.sum(axis=0)).argmax()] in " ".join(verdict.sentences)
        top = np.abs(shares) >= np.sort(np.abs(shares), axis=None)[-30]
        for removed in (top, *(random.permutation(top.ravel()).reshape(top.shape) for _ in range(draws))):
            changed = np.where(removed, average, inputs[window_rows(segment, 12)[0]])
            moves.append(abs(classifier.predict(changed, one_segment)[0] - verdict.probability))
    attributed, *by_chance = np.reshape(moves, (-1, 1 + draws)).mean(axis=0)
    assert attributed > 3 * np.mean(by_chance)
