"""`fingerprint run` as far as labels, while inputs and settings come, change and go."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from typer.testing import CliRunner

from fingerprint_dag.atomic import attempt_path
from fingerprint_dag.cli import app
from fingerprint_dag.engine.assets import behaviour
from fingerprint_dag.engine.planning import VERSION
from fingerprint_dag.engine.run import Run
from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.pipeline.distributed.environment import REDIS_VARIABLE
from fingerprint_dag.pipeline.instance import open_instance
from fingerprint_dag.sources import read
from fingerprint_dag.sources.files import shared_listing
from fingerprint_dag.sources.sample import SAMPLE
from fingerprint_dag.store.inputs import list_inputs, remembered
from fingerprint_dag.store.results import Results
from fingerprint_dag.store.status import status
from fingerprint_dag_tests.homes import (
    assert_same_tables,
    fingerprint,
    quick_home,
    replace_function,
    table,
    wait_for,
    write_recording,
)

DATA_TABLES = ["trajectories", "segments", "segment_features", "sub_window_features", "labels"]


def run(home, *arguments, status=0):
    return fingerprint(home, "run", *arguments, "--until", "labels", status=status)


def assets_made(home, action):
    before = set(home.pieces.root.iterdir())
    action()
    return sorted(
        path.name.partition("-")[0] for path in set(home.pieces.root.iterdir()) - before if not path.match("plan-*")
    )


def dagster_runs(home):
    with open_instance(home) as instance:
        assert not instance.telemetry_enabled
        return instance.get_runs_count()


@pytest.fixture(scope="module")
def labelled_once(tmp_path_factory):
    home = quick_home(tmp_path_factory.mktemp("labelled") / "home")
    write_recording(home.landing / "first.csv", 0)
    run(home)
    return home


@pytest.fixture
def home(labelled_once, tmp_path):
    return type(labelled_once)(shutil.copytree(labelled_once.root, tmp_path / "home [1]"))


@pytest.fixture
def parsed(monkeypatch):
    paths, read_file = [], read.read_file
    monkeypatch.setattr(read, "read_file", lambda path, *rest: paths.append(path) or read_file(path, *rest))
    return paths


def test_with_nothing_changed_no_run_starts_even_if_files_were_touched(home):
    (home.landing / "first.csv").touch()
    (home.landing / "second.csv.part").write_text("half")
    assert "Nothing has changed" in run(home)
    assert dagster_runs(home) == 1


def test_a_new_recording_redoes_only_itself_and_equals_a_run_from_nothing(home, tmp_path):
    write_recording(home.landing / "second.csv", 1)
    made = assets_made(home, lambda: run(home))
    assert made == [
        "labels",
        "quality",
        "segment_features",
        "segments",
        "source",
        "source_files",
        "sub_window_features",
        "trajectories",
    ]
    fresh = quick_home(tmp_path / "fresh")
    shutil.copytree(home.landing, fresh.landing, dirs_exist_ok=True)
    run(fresh)
    assert_same_tables(home, fresh, [*DATA_TABLES, "quality"])
    vehicles = table(home, "trajectories").select("recording", "vehicle_id").unique()
    assert vehicles["vehicle_id"].n_unique() < vehicles.height  # the same ids, kept apart


def test_a_changed_setting_redoes_only_what_is_downstream(home):
    assert assets_made(home, lambda: run(home, "--set", "accel_var_percentile=50")) == ["labels", "quality"]
    assert table(home, "labels")["high_accel_var"].mean() == pytest.approx(0.5, abs=0.01)


def test_a_file_under_two_names_counts_once(home, labelled_once, tmp_path):
    run(home, shutil.copy(home.landing / "first.csv", tmp_path / "again.csv"))
    assert_same_tables(home, labelled_once, DATA_TABLES)


def test_a_path_is_remembered_until_it_is_forgotten(home, labelled_once, tmp_path):
    other = write_recording(tmp_path / "other.csv", 1)
    run(home, other)
    assert str(other) in run(home)
    other.unlink()
    assert "--forget" in run(home, status=1)
    assert table(home, "labels")["recording"].n_unique() == 2
    run(home, "--forget", other)
    assert_same_tables(home, labelled_once, DATA_TABLES)


def test_forgetting_the_last_path_is_no_error(home, tmp_path):
    file = (home.landing / "first.csv").rename(tmp_path / "first.csv")
    run(home, file)
    assert "no inputs" in run(home, "--forget", file)
    with pytest.raises(FingerprintError, match="no inputs"):
        table(home, "labels")


def test_a_remembered_file_that_goes_bad_is_named_with_a_command_that_drops_it(home, tmp_path):
    other = write_recording(tmp_path / "other file.csv", 1)
    run(home, other)
    other.write_text("")
    assert f"--forget '{other}'" in run(home, status=1)


def test_a_landed_file_that_was_also_named_can_simply_be_removed(home, labelled_once):
    second = write_recording(home.landing / "second.csv", 1)
    run(home, second)
    second.unlink()
    run(home)
    assert_same_tables(home, labelled_once, DATA_TABLES)


@pytest.mark.parametrize("name", ["home.json", "inputs.json", "manifest.json"])
def test_a_damaged_file_of_the_home_gets_advice_that_works(home, labelled_once, name):
    (home.root / name).write_text("")
    assert f"{name} is damaged" in run(home, status=1)
    (home.root / name).unlink()
    run(home)
    assert_same_tables(home, labelled_once, DATA_TABLES)


def test_a_home_of_a_newer_format_is_refused(home):
    (home.root / "home.json").write_text('{"format": 4}')
    assert "Upgrade" in run(home, status=1)


def test_a_bad_cron_line_is_a_bad_setting(home):
    home.settings_file.write_text('schedule_cron = "nightly"\naccel_var_percentile = 50')
    assert "schedule_cron='nightly'" in run(home, status=2)
    assert "schedule_cron='nightly'" in fingerprint(home, "ui", status=2)


def test_the_summary_names_commands_that_reach_this_home(home, monkeypatch):
    assert f"fingerprint ui --home '{home.root}'" in run(home)
    monkeypatch.setenv("FINGERPRINT_HOME", str(home.root))
    assert "--home" not in run(home)
    monkeypatch.setenv(REDIS_VARIABLE, "redis://unused")  # nothing has changed, so no run starts
    assert "fingerprint ui" not in run(home)
    assert REDIS_VARIABLE in fingerprint(home, "ui", status=2)


def test_the_summary_of_a_partial_run_has_the_label_only_if_that_was_asked_for(home):
    assert "The paper's rule" in run(home).partition("Inputs")[0]
    assert "The paper's rule" not in fingerprint(home, "run", "--until", "segments")


def test_export_says_that_it_does_not_apply_settings(home, tmp_path):
    export = ["export", "labels", tmp_path / "labels.csv", "--set"]
    assert "not applied" in fingerprint(home, *export, "accel_var_percentile=10")
    assert "not applied" not in fingerprint(home, *export, "folds=2", "--set", "settle_s=1")


def test_removing_the_last_file_empties_the_tables_and_does_not_bring_the_sample(home):
    (home.landing / "first.csv").unlink()
    for _ in range(2):
        assert "no inputs" in run(home, status=1)
    with pytest.raises(FingerprintError, match="no inputs"):
        table(home, "labels")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        ("", "empty"),
        ("Frame_ID,Local_Y,v_Vel,v_Acc,Lane_ID\n1,3,30,0,1\n", "Vehicle_ID"),
        ("Vehicle_ID,Frame_ID,Local_Y,v_Vel\n1,1,3,30\n1,2,6,fast\n1,3,9,30\n", "fast"),
    ],
)
def test_a_bad_path_gets_one_message_and_changes_nothing(home, labelled_once, tmp_path, content, cause):
    bad = tmp_path / "bad.csv"
    if content is not None:
        bad.write_text(content)
    message = run(home, bad, status=1).partition("Error: ")[2]
    assert "bad.csv" in message
    assert cause in message
    assert remembered(home) == []
    assert_same_tables(home, labelled_once, DATA_TABLES)


def test_a_given_path_that_cleaning_refuses_leaves_the_tables_current(home, tmp_path):
    run(home, "--set", "ngsim_units=feet")
    rows = pl.read_csv(home.landing / "first.csv", glob=False)
    rows.with_columns(pl.col("Local_Y") + 300).write_csv(tmp_path / "shifted.csv")
    assert "contradict each other" in run(home, tmp_path / "shifted.csv", status=1)
    assert remembered(home) == []
    assert not any(status(home).values())


def test_a_ctrl_c_that_python_wraps_in_another_error_prints_no_traceback(home, monkeypatch):
    class Interrupted:
        def __set_name__(self, *_):
            raise KeyboardInterrupt

    monkeypatch.setattr(Run, "__post_init__", lambda _: type("Imported", (), {"field": Interrupted()}))
    run(home, status=130)


def test_the_version_is_that_of_the_package():
    assert CliRunner().invoke(app, ["--version"]).output == f"fingerprint-dag {VERSION}\n"


def test_an_unreadable_landed_file_fails_a_check_keeps_its_last_rows_and_holds_up_nothing(home):
    (home.landing / "first.csv").write_text("no longer a table")
    write_recording(home.landing / "second.csv", 1)
    assert "last good rows are kept" in run(home)
    assert table(home, "labels")["recording"].n_unique() == 2
    assert (home.landing / "first.csv").read_text() == "no longer a table"
    with open_instance(home) as instance:
        events = [entry.dagster_event for entry in instance.all_logs(instance.get_runs()[0].run_id)]
    evaluations = [e.event_specific_data for e in events if e and e.event_type_value == "ASSET_CHECK_EVALUATION"]
    [failed] = [evaluation for evaluation in evaluations if not evaluation.passed]
    assert "first.csv" in failed.description
    assert "Nothing has changed" in run(home)


def test_a_refused_file_is_read_again_only_when_it_or_the_way_to_read_it_changes(home, parsed):
    (broken := home.landing / "broken.csv").write_text("a,b\n1,2\n")
    run(home)
    assert "Nothing has changed" in run(home)
    run(home, "--set", "accel_var_percentile=60")
    assert parsed.count(broken) == 1
    assert table(home, "quality").filter(measure="unreadable").height == 1
    run(home, "--set", "ngsim_units=feet")
    assert parsed.count(broken) == 2


def test_a_file_that_failed_for_a_passing_reason_is_read_again(home, monkeypatch):
    def fail(member):
        raise OSError(errno.EIO, "Input/output error")

    write_recording(home.landing / "second.csv", 1)
    with monkeypatch.context() as patch:
        patch.setattr(read, "unpack", fail)
        assert "Input/output error" in run(home)
    run(home)
    assert len(Results.published(home).indices) == 2


def test_a_run_with_nothing_to_do_still_clears_away_a_killed_runs_attempts(home):
    (attempt := attempt_path(home.pieces.root / "source-killed")).mkdir()
    assert "Nothing has changed" in run(home)
    assert not attempt.exists()


def test_a_run_that_waits_for_the_home_counts_as_alive_to_the_one_that_has_it(home):
    def wait():
        with home.exclusively():
            pass

    with ThreadPoolExecutor() as pool, home.exclusively():
        assert not home.busy()
        pool.submit(wait)
        wait_for(home.busy, 30)


def test_a_folder_is_listed_once_however_many_files_it_has(home, monkeypatch):
    for number in range(5):
        (home.landing / f"{number}.csv").touch()
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(folder) or listdir(folder))
    assert len(list_inputs(home, home.settings())) == 6
    assert listed == [home.landing]


def test_a_run_lists_a_folder_no_more_often_for_more_files(tmp_path, monkeypatch):
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder=".": listed.append(folder) or listdir(folder))

    def listings(files):
        home = quick_home(tmp_path / str(files))
        for number in range(files):
            write_recording(home.landing / f"{number}.csv", number, rows=2000)
        assert len(Run(home, home.settings()).prepare().plan.recordings) == files
        return listed.count(home.landing)

    assert 0 < listings(1) == listings(4)


def test_a_shared_listing_sees_a_companion_that_lands_later(tmp_path):
    listing, before = shared_listing(), tmp_path.stat().st_ctime_ns
    assert listing(tmp_path) == []
    wait_for(lambda: os.utime(tmp_path) or tmp_path.stat().st_ctime_ns != before)
    (tmp_path / "01_tracksMeta.csv").touch()
    assert listing(tmp_path) == ["01_tracksMeta.csv"]


@pytest.mark.parametrize("kind", [OSError, pl.exceptions.ComputeError])
def test_a_full_disk_leaves_each_table_current_or_marked_and_the_next_run_resumes(
    home, labelled_once, monkeypatch, kind
):
    def full(**_):
        raise kind("No space left on device (os error 28)")

    write_recording(home.landing / "second.csv", 1)
    with monkeypatch.context() as patch:
        replace_function(patch, behaviour.labels, full)
        assert "Free some space" in run(home, status=1)
    assert_same_tables(home, labelled_once, ["labels"])
    assert Results.published(home, "labels").outdated
    assert table(home, "segments")["recording"].n_unique() == 2
    assert assets_made(home, lambda: run(home)) == ["labels", "quality"]


def test_with_too_little_data_to_train_the_profiles_and_the_report_are_still_made(tmp_path):
    home, rows = quick_home(tmp_path / "home"), pl.read_parquet(SAMPLE)
    rows.filter(pl.col("Vehicle_ID") == rows["Vehicle_ID"][-20_000]).write_csv(tmp_path / "one.csv")
    assert "No classifier was trained. Too few vehicles" in fingerprint(home, "run", tmp_path / "one.csv")
    assert table(home, "labels").height > 0
    assert table(home, "metrics").is_empty()
    assert table(home, "drivers").select("aggressive_probability", "aggressiveness_score").rows() == [(None, None)]
    assert home.report.stat().st_size
    assert "No transformer" in fingerprint(home, "explain", table(home, "drivers")["vehicle_id"][0])


def test_the_sample_stands_in_until_there_are_inputs_and_is_pooled_only_on_request(tmp_path):
    home = quick_home(tmp_path / "home", 'mlflow_uri = "http://127.0.0.1:9"\n')
    assert "simulated" in run(home)
    (work := Run(home, home.settings())).prepare()
    assert work.server is None
    write_recording(home.landing / "real.csv", 0)
    assert "left out" in run(home, SAMPLE)
    assert table(home, "labels")["site"].unique().to_list() == ["us-101"]
    run(home, "--set", "pool_simulated=true")
    assert table(home, "labels")["site"].n_unique() == 2


@pytest.mark.parametrize(
    "arguments",
    [
        ["--set", "column_map=x", "--set", "column_map.nonsense=y"],
        ["--set", "nonsense=1"],
        ["--until", "nonsense"],
        ["--set", "models=nonsense"],
        ["--forget", "nonsense"],
    ],
)
def test_wrong_usage_exits_with_2(labelled_once, arguments):
    assert "nonsense" in fingerprint(labelled_once, "run", *arguments, status=2)
