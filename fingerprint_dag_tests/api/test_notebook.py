import inspect
import runpy
import typing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag import api
from fingerprint_dag.api import keywords
from fingerprint_dag.schema import SEGMENT_KEY
from fingerprint_dag.settings import Settings
from fingerprint_dag_tests.homes import table

pytestmark = pytest.mark.filterwarnings("ignore::fingerprint_dag.api.FindingWarning")


@pytest.fixture(scope="module")
def file(trained_once):
    return trained_once.landing / "first.csv"


@pytest.mark.parametrize("form", [lambda rows: rows, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
def test_it_takes_its_own_filtered_output(file, form):
    whole = api.features(file)
    chosen = pl.col("vehicle_id").is_in(whole["vehicle_id"].unique().sort().head(3).implode())
    some = api.features(form(api.read(file).filter(chosen)))
    assert_frame_equal(some, whole.filter(chosen), rel_tol=1e-4, abs_tol=1e-4)
    assert_frame_equal(api.labels(form(whole)), api.labels(whole))


@pytest.mark.parametrize("name", ["events", "following_episodes", "lane_changes"])
def test_a_new_file_gives_the_tables_of_a_home(trained_once, file, name):
    assert_frame_equal(getattr(api, name)(file), table(trained_once, name))


def test_the_training_data_has_the_folds_and_labels_of_a_run(trained_once, file):
    data = api.training_data(file, folds=2)
    predicted = data.segments.join(
        table(trained_once, "predictions").filter(model="logistic"), SEGMENT_KEY, maintain_order="left"
    )
    assert predicted["fold"].equals(predicted["fold_right"])
    assert (data.labels[np.arange(predicted.height), predicted["fold"]] == predicted["aggressive"].to_numpy()).all()
    windows = table(trained_once, "sub_window_features").select(data.feature_names).to_numpy()
    np.testing.assert_allclose(data.inputs.reshape(windows.shape), windows, rtol=1e-5)
    assert sorted(np.concatenate([test for _, test in data.splits()])) == list(range(predicted.height))


def test_findings_are_warnings_at_the_callers_line_and_a_table(trained_once, file, tmp_path):
    (cut := tmp_path / "cut.csv").write_bytes(file.read_bytes()[:600_000].rpartition(b"\n")[0] + b"\n7,12")
    for call in (api.read, api.load_model(home=trained_once.root).profile):
        with pytest.warns(api.FindingWarning) as caught:
            call(cut)
        (warning,) = (each for each in caught if "cut short" in str(each.message))
        assert (warning.filename, "cut.csv" in str(warning.message)) == (__file__, True)
    assert api.findings(cut).filter(measure="dropped_cut_line")["value"].item() == 1


def test_a_keyword_replaces_the_homes_column_map(trained):
    with trained.settings_file.open("a") as settings:
        settings.write('column_map = {vehicle = "id", time = "t", position = "x", lane = "lane"}\n')
    own = {"vehicle": "car", "time": "s", "position": "m"}
    assert api.load_model(home=trained.root, column_map=own).settings.column_map == own
    model = api.load_model(home=trained.root)
    assert "lane" in model.settings.column_map
    assert len(repr(model)) < 300
    assert "first.csv" in repr(model)


def test_a_driver_is_plotted_or_the_id_is_refused(file):
    vehicle = api.read(file)["vehicle_id"][0]
    assert api.plot_driver(file, int(vehicle)).layout.title.text.startswith(f"Vehicle {vehicle},")
    with pytest.raises(api.FingerprintError, match="No selected vehicle"):
        api.plot_driver(file, "nobody")


def test_every_setting_completes_as_a_keyword():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "setting_keywords.py"))
    assert Path(keywords.__file__).read_text() == script["keywords_module"](), "run `make docs`"
    assert set(typing.get_type_hints(keywords.SettingKeywords)) == set(Settings.model_fields)
    assert inspect.signature(api.features).parameters["segment_frames"].default == 300


@pytest.mark.parametrize("name", [name for name in api.__all__ if inspect.isfunction(getattr(api, name))])
def test_every_call_has_an_example(name):
    assert ">>> " in getattr(api, name).__doc__
