"""A home and a model of the first release open whole."""

import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag import api
from fingerprint_dag.pipeline.instance import open_instance
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.home import FORMAT
from fingerprint_dag.tracking.tracker import Tracker
from fingerprint_dag_tests.homes import fingerprint, table, table_names

ARCHIVE = "format_1"


def test_every_table_is_as_that_release_exported_it(released, home):
    expected = {file.stem: pl.read_parquet(file) for file in (released / "expected").iterdir()}
    assert set(table_names(home)) == {*expected, "trajectories", "sub_window_features"}
    for name in table_names(home):
        fingerprint(home, "export", name, released / f"{name}.parquet")
    for name, rows in expected.items():
        assert_frame_equal(pl.read_parquet(released / f"{name}.parquet"), rows, check_exact=True)
    assert table(home, "trajectories").height == 12_545
    assert table(home, "sub_window_features").height == 12 * expected["segments"].height


def test_its_report_and_explanations_stand(released, home):
    page = home.report.read_bytes()
    home.report.unlink()
    assert "out of date" not in fingerprint(home, "report")
    assert home.report.read_bytes() == page
    driver = table(home, "drivers").row(5, named=True)
    output = fingerprint(home, "explain", driver["vehicle_id"], "--report", released / "driver.html")
    assert f"{driver['aggressiveness_score']:.0f} of 100" in output


@pytest.mark.parametrize("folder", ["model", None])
def test_its_exported_model_and_its_champion_score_as_they_did(released, home, folder):
    model = api.load_model(folder and released / folder, home=home.root)
    before = pl.read_parquet(released / "expected" / "drivers.parquet")
    both = before.join(model.profile(home.landing), "vehicle_id", suffix="_now")
    assert both.height == before.height
    assert both["aggressive_probability_now"].to_list() == pytest.approx(both["aggressive_probability"], abs=1e-4)
    assert both.select(pl.corr("aggressiveness_score", "aggressiveness_score_now")).item() > 0.9


def test_the_next_run_upgrades_it_and_keeps_its_history(home):
    labels = table(home, "labels")
    fingerprint(home, "run", "--set", "models=[]")
    assert json.loads((home.root / "home.json").read_text())["format"] == FORMAT
    assert table(home, "labels").equals(labels)
    with open_instance(home) as instance:
        first = instance.get_runs()[-1]
        assert (instance.get_runs_count(), first.is_success) == (2, True)
        assert len(instance.all_logs(first.run_id)) > 100
    assert str(Tracker(home, None).client.get_model_version_by_alias("driver-profiler", "champion").version) == "1"


def test_stored_settings_survive_one_being_added_or_removed(released, home):
    for file in (home.root / "manifest.json", released / "model" / "profiler.json"):
        stored = json.loads(file.read_text())
        settings = stored.get("plan", stored)["settings"]
        settings |= {"since_removed": 1}
        del settings["low_ttc_s"]
        file.write_text(json.dumps(stored))
    model = api.load_model(released / "model", home=released / "elsewhere")
    assert (model.settings.folds, model.settings.low_ttc_s) == (2, Settings().low_ttc_s)
    assert table(home, "drivers").height == 34
