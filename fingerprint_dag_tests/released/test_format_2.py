"""A home of named trips with a user's asset, and a model, of the second release open whole."""

import dataclasses
import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag import api
from fingerprint_dag.drivers.observation.observe import Observations
from fingerprint_dag.pipeline.instance import open_instance
from fingerprint_dag.schema import with_all_columns
from fingerprint_dag.store.home import FORMAT
from fingerprint_dag.store.results import Results, info_in
from fingerprint_dag.tracking.tracker import Tracker
from fingerprint_dag_tests.homes import fingerprint, table, table_names

ARCHIVE = "format_2"


def test_every_table_is_as_that_release_gave_it_and_none_is_out_of_date(released, home):
    expected = {file.stem: pl.read_parquet(file) for file in (released / "expected").iterdir()}
    assert set(table_names(home)) == {*expected, "trajectories", "sub_window_features"} >= {"close_following"}
    for name in table_names(home):
        assert "out of date" not in fingerprint(home, "export", name, released / f"{name}.parquet")
    for name, rows in expected.items():
        assert_frame_equal(table(home, name), rows, check_exact=True)
    assert (table(home, "trajectories").height, table(home, "sub_window_features").height) == (14_376, 1728)


def test_its_report_explanations_comparisons_and_known_drivers_stand(released, home):
    page = home.report.read_bytes()
    home.report.unlink()
    assert "out of date" not in fingerprint(home, "report")
    assert home.report.read_bytes() == page
    driver = table(home, "drivers").drop_nulls("aggressiveness_score").row(5, named=True)
    output = fingerprint(home, "explain", driver["vehicle_id"], "--report", released / "driver.html")
    assert f"{driver['aggressiveness_score']:.0f} of 100" in output
    assert "less" in fingerprint(home, "compare", "--by", "number", "--pair", "driver")
    before, now = pl.read_parquet(released / "matches.parquet"), api.identify(home.landing / "driver1_2.csv", home.root)
    assert now["best_match"].to_list() == before["best_match"].to_list()


def stored_observations(piece):
    """That release had fewer tables and columns. Only this test reads its pieces: a run observes anew."""
    names = [field.name for field in dataclasses.fields(Observations) if field.name != "info"]
    tables = {name: piece.read(name) if piece.has_table(name) else pl.DataFrame() for name in names}
    later = pl.Schema(dict.fromkeys(("sideways_mps2", "speed_limit_mps", "critical_gap_s", "turn_deg"), pl.Float32))
    return Observations(info=info_in(piece), **tables | {"samples": with_all_columns(tables["samples"], later)})


@pytest.mark.parametrize("folder", ["model", None])
def test_its_exported_model_and_its_champion_score_as_they_did(released, home, folder):
    model = api.load_model(folder and released / folder, home=home.root)
    before = pl.read_parquet(released / "expected" / "drivers.parquet")
    results, profiler = Results.published(home), model.profiler
    stored = zip(results.all_pieces("observations"), results.features(), strict=True)
    again = pl.concat(profiler.drivers(stored_observations(piece), profiler.verdicts(each)) for piece, each in stored)
    assert_frame_equal(again.select(before.columns), before, abs_tol=1e-4)
    both = before.join(model.profile(home.landing), "vehicle_id", suffix="_now")  # logs are now cleaned otherwise
    assert both.height == before.height
    assert both.select(pl.corr("aggressiveness_score", "aggressiveness_score_now")).item() > 0.9


def test_the_next_run_upgrades_it_and_keeps_its_history_and_the_users_asset(home):
    own = table(home, "close_following")
    home.settings_file.write_text("promotion_margin = 0.1\nkept_history = 3\n" + home.settings_file.read_text())
    assert "the code of source_files has changed" in " ".join(fingerprint(home, "status").split())
    assert "version 2, promoted" in fingerprint(home, "run")
    assert json.loads((home.root / "home.json").read_text())["format"] == FORMAT
    assert_frame_equal(table(home, "close_following"), own, abs_tol=0.01)
    assert "Everything is current" in fingerprint(home, "status")
    with open_instance(home) as instance:
        assert [run.is_success for run in instance.get_runs()] == [True, True]
    assert len(Tracker(home, None).client.search_model_versions()) == 2
