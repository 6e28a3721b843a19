"""When the sensor starts a run, and when it leaves the home alone."""

import os

import dagster as dg
import pytest

from fingerprint_dag.engine.assets import behaviour
from fingerprint_dag.engine.planning import settled_stamps
from fingerprint_dag.engine.run import Run
from fingerprint_dag.pipeline import instance as instances
from fingerprint_dag.pipeline.automation import ATTEMPTS, next_run
from fingerprint_dag.pipeline.execute import execute
from fingerprint_dag.pipeline.instance import FINAL_TAG
from fingerprint_dag.pipeline.session import state_of
from fingerprint_dag.store import inputs as stored_inputs
from fingerprint_dag.store.results import Results
from fingerprint_dag_tests.homes import QUICK, fingerprint, quick_home, wait_for, write_recording


@pytest.fixture
def instance(trained):
    os.environ["FINGERPRINT_HOME"] = str(trained.root)
    os.environ["FINGERPRINT_OVERRIDES"] = '{"settle_s": 0}'
    with instances.open_instance(trained) as instance:
        yield instance


@pytest.fixture
def decide(instance):
    """A tick of the sensor, which keeps its cursor."""
    cursors = [None]

    def tick():
        decision, cursor = next_run(instance, cursors[-1])
        cursors.append(cursor)
        return decision

    return tick


def add_run(instance, request, status, **tags):
    instance.add_run(dg.DagsterRun("profile_drivers", tags=request.tags | tags, status=status))


def test_hidden_temporary_and_touched_files_start_nothing(trained, decide):
    for name in (".hidden.csv", "big.csv.crdownload", "~$sheet.xlsx", "first.csv"):
        (trained.landing / name).touch()
    assert decide().skip_message == "Nothing has changed."


def test_a_touched_file_is_read_once_and_not_at_every_tick(trained, decide, monkeypatch):
    (trained.landing / "first.csv").touch()
    decide()
    monkeypatch.setattr(stored_inputs, "content_digest", lambda file: pytest.fail(f"{file} was read again"))
    assert decide().skip_message == "Nothing has changed."


def test_a_removed_file_or_an_edited_setting_starts_a_run(trained, decide):
    trained.settings_file.write_text(QUICK + "seed = 1\n")
    assert isinstance(decide(), dg.RunRequest)
    trained.settings_file.write_text(QUICK + "# a comment\n")
    assert isinstance(decide(), dg.SkipReason)
    (trained.landing / "first.csv").unlink()
    assert isinstance(decide(), dg.RunRequest)


def test_a_setting_edited_while_a_run_reads_its_files_starts_another(trained, decide):
    run = Run(trained, trained.settings())
    trained.settings_file.write_text(QUICK + "seed = 1\n")
    with trained.exclusively():
        execute(run, {}, ["labels"])
    assert not run.plan.one_off
    assert isinstance(decide(), dg.RunRequest)


def test_a_file_that_was_touched_while_it_was_read_is_read_again(trained, decide):
    file = write_recording(trained.landing / "second.csv", 1)
    run = Run(trained, trained.settings())
    assert len(run.stamps) == 2
    wait_for(lambda: file.touch() or stored_inputs.stamp_of(file) != run.stamps["landing/second.csv"])
    with trained.exclusively():
        execute(run, {}, None)
    assert "changed while it was being read" in Results.published(trained).plan.sources[1].problem
    assert isinstance(decide(), dg.RunRequest)


def test_a_file_that_is_still_changing_is_neither_announced_nor_read(trained, decide):
    os.environ["FINGERPRINT_OVERRIDES"] = '{"settle_s": 600}'
    write_recording(trained.landing / "growing.csv", 1)
    assert "stop changing" in decide().skip_message
    assert list(settled_stamps(trained, trained.settings(), settle_s=600)) == ["landing/first.csv"]


def test_a_killed_run_is_started_again_but_not_for_ever(trained, instance, decide, monkeypatch):
    monkeypatch.setattr(instances, "START_UP_S", 0)
    write_recording(trained.landing / "second.csv", 1)
    for _ in range(ATTEMPTS):
        add_run(instance, decide(), dg.DagsterRunStatus.STARTED)
    assert "did not finish" in decide().skip_message


def test_data_that_was_refused_is_not_tried_again_until_it_changes(trained, instance, decide):
    write_recording(trained.landing / "second.csv", 1)
    add_run(instance, decide(), dg.DagsterRunStatus.FAILURE, **{FINAL_TAG: "true"})
    assert "did not finish" in decide().skip_message
    write_recording(trained.landing / "second.csv", 2)
    assert isinstance(decide(), dg.RunRequest)


def test_a_run_that_a_person_cancelled_is_not_started_again(trained, instance, decide):
    write_recording(trained.landing / "second.csv", 1, 2000)
    add_run(instance, decide(), dg.DagsterRunStatus.CANCELED)
    assert "did not finish" in decide().skip_message


def test_a_partial_run_with_other_settings_stands_until_something_changes(trained, decide):
    fingerprint(trained, "run", "--until", "segments", "--set", "step_frames=100")
    assert decide().skip_message == "Nothing has changed."
    write_recording(trained.landing / "second.csv", 1, 2000)
    assert isinstance(decide(), dg.RunRequest)


def test_a_persons_runs_are_never_work_for_the_sensor(trained, decide):
    assert decide().skip_message == "Nothing has changed."
    fingerprint(trained, "run", "--until", "segments", "--set", "step_frames=100")
    fingerprint(trained, "run", "--until", "events", "--set", "low_ttc_s=3")
    with trained.exclusively():
        execute(Run(trained, trained.settings()), {}, ["events"])
    assert decide().skip_message == "Nothing has changed."


def test_taking_away_the_file_that_failed_a_run_starts_one_that_clears_the_failure(trained, instance, decide):
    file = write_recording(trained.landing / "second.csv", 1, 2000)
    add_run(instance, decide(), dg.DagsterRunStatus.FAILURE, **{FINAL_TAG: "true"})
    file.unlink()
    assert isinstance(decide(), dg.RunRequest)


@pytest.mark.parametrize(
    ("line", "cause"), [("sede = 1", "Did you mean seed"), ('extensions = ["gone.py"]', "gone.py")]
)
def test_a_typo_fails_the_tick_with_its_cause(trained, decide, line, cause):
    trained.settings_file.write_text(line)
    with pytest.raises(dg.Failure, match=cause):
        decide()


def test_another_file_that_an_asset_reads_starts_a_run(trained, decide):
    assert decide().skip_message == "Nothing has changed."
    (trained.root / "experiments").mkdir()
    (trained.root / "experiments" / "trial.parquet").write_text("new")
    assert isinstance(decide(), dg.RunRequest)


def test_a_ratings_file_that_was_given_to_ui_is_watched(trained):
    os.environ["FINGERPRINT_OVERRIDES"] = '{"settle_s": 0, "ratings_file": "rated.csv"}'
    run, states = Run(trained, trained.settings()), set()
    for rating in ("calm", "aggressive"):
        (trained.root / "rated.csv").write_text(f"vehicle_id,rating\n1,{rating}\n")
        states.add(state_of(run, run.stamps))
    assert len(states) == 2


def test_an_upgrade_that_changes_an_asset_starts_a_run(decide, monkeypatch):
    assert decide().skip_message == "Nothing has changed."
    monkeypatch.setitem(vars(behaviour.labels), "code_version", "newer")
    assert isinstance(decide(), dg.RunRequest)


def test_a_home_on_the_sample_follows_its_settings_too(tmp_path):
    home = quick_home(tmp_path / "home", "settle_s = 0\n")
    os.environ["FINGERPRINT_HOME"] = str(home.root)
    with instances.open_instance(home) as instance:
        assert "Waiting for files" in next_run(instance)[0].skip_message
        with home.exclusively():
            execute(Run(home, home.settings(), [{"lanes": [1]}]), {}, ["trajectories"])
        assert isinstance(next_run(instance)[0], dg.SkipReason)
        home.settings_file.write_text("settle_s = 0")
        assert isinstance(next_run(instance)[0], dg.RunRequest)


def test_the_live_run_of_another_job_is_left_alone(instance, decide, monkeypatch):
    monkeypatch.setattr(instances, "START_UP_S", 0)
    run = instance.add_run(dg.DagsterRun("a_job_of_the_users", status=dg.DagsterRunStatus.STARTED))
    decide()
    assert instance.get_run_by_id(run.run_id).status == dg.DagsterRunStatus.STARTED
