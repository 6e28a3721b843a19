"""What a user of Dagster's UI does and sees: any selection, any settings, and statuses that agree with `export`."""

import os
import re
from pathlib import Path

import dagster as dg
import polars as pl
import pytest
from dagster_graphql.test.utils import define_out_of_process_context, execute_dagster_graphql

from fingerprint_dag.engine.assets import behaviour
from fingerprint_dag.engine.graph import Graph
from fingerprint_dag.engine.run import Run
from fingerprint_dag.pipeline.automation import next_run
from fingerprint_dag.pipeline.instance import ALL_PARTITIONS, JOB_NAME, open_instance
from fingerprint_dag.pipeline.repository import home_definitions
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.results import Results
from fingerprint_dag.store.status import status
from fingerprint_dag_tests.homes import fingerprint, quick_home, replace_function, shown_rows, table, write_recording

ROOT = Path(__file__).parents[2]
TO_LABELS = ["source_files", "trajectories", "segments", "sub_window_features", "segment_features", "labels"]
STATUS = '{ assetNodeOrError(assetKey: {path: ["NAME"]}) { ... on AssetNode { staleStatus(partition: PARTITION) } } }'


@pytest.fixture
def home(tmp_path):
    home = quick_home(tmp_path / "home", "step_frames = 100\nsettle_s = 0\n")
    write_recording(home.landing / "first.csv", 0, 10_000)
    os.environ["FINGERPRINT_HOME"] = str(home.root)
    return home


def materialize(home, *assets, partition=None, tags=ALL_PARTITIONS, **settings):
    job = home_definitions().resolve_implicit_global_asset_job_def()  # as the asset graph does
    with open_instance(home) as instance:
        return job.execute_in_process(
            asset_selection=[dg.AssetKey(asset) for asset in assets],
            instance=instance,
            run_config={"resources": {"settings": {"config": settings}}},
            **({"partition_key": partition} if partition else {"tags": tags}),
        )


def test_the_definitions_load_and_every_asset_is_described_and_versioned(home):
    dg.Definitions.validate_loadable(definitions := home_definitions())
    assert all(spec.description and spec.code_version.isdigit() for spec in definitions.resolve_all_asset_specs())


def test_the_top_level_instance_settings_are_those_that_a_home_gets(home):
    open_instance(home).dispose()
    assert (ROOT / "dagster.yaml").read_text() == (home.dagster / "dagster.yaml").read_text()


def test_the_launchpad_takes_every_setting(home):
    job = home_definitions().resolve_job_def(JOB_NAME)
    config = dg.validate_run_config(job, {"resources": {"settings": {"config": Settings().model_dump()}}})
    assert set(config["resources"]["settings"]["config"]) == set(Settings.model_fields)


def test_one_asset_alone_has_all_that_it_needs_made_and_recorded(home):
    materialize(home, "labels", accel_var_percentile=50)
    settings = Results.published(home).plan.settings
    assert (settings.accel_var_percentile, settings.step_frames) == (50, 100)  # the rest follows settings.toml
    for asset in TO_LABELS[1:]:
        assert shown_rows(home, asset) == table(home, asset).height
    write_recording(home.landing / "second.csv", 1, 10_000)
    materialize(home, "labels")
    assert table(home, "labels")["recording"].n_unique() == 2
    with open_instance(home) as instance:
        assert instance.get_runs_count() == 2
        assert shown_checks(instance, "trajectories", "unbroken_tracks") == [True, True]


def shown_checks(instance, asset, check):
    key = dg.AssetCheckKey(dg.AssetKey(asset), check)
    return [each.evaluation.passed for each in instance.event_log_storage.get_asset_check_execution_history(key, 9)]


def history(home):
    """Each materialization in Dagster's record."""
    with open_instance(home) as instance:
        found = (instance.fetch_materializations(key, limit=1000).records for key in instance.get_asset_keys())
        return {(each.storage_id, each.asset_key.path[-1], each.run_id) for records in found for each in records}


def test_a_launch_that_names_no_partition_covers_them_all(home):
    materialize(home, *TO_LABELS, tags={})
    assert table(home, "segments")["partition"].n_unique() > 1
    assert shown_rows(home, "segments") == table(home, "segments").height


def test_a_partial_run_adds_to_the_record_only_what_it_made(home):
    materialize(home, *TO_LABELS)
    before = history(home)
    materialize(home, "events", low_ttc_s=3.0)
    assert before < history(home)
    assert {asset for _, asset, _ in history(home) - before} == {"observations", "speeding", "events"}


def test_emptying_the_landing_empties_the_tables_and_keeps_their_history(home):
    fingerprint(home, "run", "--until", "labels")
    before = history(home)
    (home.landing / "first.csv").unlink()
    assert "no inputs" in fingerprint(home, "run", "--until", "labels", status=1)
    assert before < history(home)
    assert [shown_rows(home, asset) for asset in ("trajectories", "segments", "labels")] == [0, 0, 0]


def test_a_misspelt_model_is_refused_before_anything_is_made(home):
    with pytest.raises(dg.DagsterError) as failure:
        materialize(home, "metrics", models=["tranformer"])
    assert "models names 'tranformer'" in str(failure.value.__cause__ or failure.value)
    assert (history(home), list(home.pieces.root.glob("*"))) == (set(), [])


@pytest.mark.parametrize("cause", ["Vehicle_ID", "contradict each other"])
def test_files_that_stop_a_run_fail_their_check_with_the_reason(home, cause):
    rows = pl.read_csv(home.landing / "first.csv")
    if cause == "Vehicle_ID":
        rows.drop(cause).write_csv(home.landing / "first.csv")
    else:
        rows.with_columns(pl.col("Local_Y") + 300).write_csv(home.landing / "second.csv")
    assert cause in fingerprint(home, "run", status=1)
    with open_instance(home) as instance:
        key = dg.AssetCheckKey(dg.AssetKey("source_files"), "files_are_readable")
        [check] = instance.event_log_storage.get_asset_check_execution_history(key, 9)
    assert cause in check.evaluation.metadata["reason"].value


def test_dagster_keeps_the_newest_runs_and_those_that_hold_an_assets_last_record(home):
    fingerprint(home, "run", "--until", "events")
    for percentile in range(50, 54):
        materialize(home, "labels", accel_var_percentile=percentile, kept_history=3)
    with open_instance(home) as instance:
        assert instance.get_runs_count() == 4
    assert shown_rows(home, "events") == table(home, "events").height


def test_sub_window_features_alone_can_be_exported(home):
    materialize(home, "sub_window_features")
    assert table(home, "sub_window_features").height == 12 * table(home, "segments").height > 0


@pytest.mark.parametrize("ending", [KeyboardInterrupt, ZeroDivisionError])
def test_a_stopped_run_leaves_dagsters_counts_as_those_of_the_tables(home, monkeypatch, ending):
    def stop(**_):
        raise ending

    fingerprint(home, "run", "--until", "segments")
    labels = table(home, "labels")
    write_recording(home.landing / "second.csv", 1, 10_000)
    replace_function(monkeypatch, behaviour.labels, stop)
    fingerprint(home, "run", "--until", "segments", status=130 if ending is KeyboardInterrupt else 1)
    assert [shown_rows(home, asset) for asset in TO_LABELS[1:]] == [
        table(home, asset).height for asset in TO_LABELS[1:]
    ]
    assert table(home, "segments")["recording"].n_unique() == 2
    assert table(home, "labels").equals(labels)
    assert [name for name, reason in status(home).items() if reason] == ["labels", "quality"]
    with open_instance(home) as instance:
        assert isinstance(next_run(instance)[0], dg.SkipReason if ending is KeyboardInterrupt else dg.RunRequest)


def test_going_back_to_recent_settings_redoes_nothing_and_older_work_is_dropped(home, monkeypatch):
    def run(percentile):
        fingerprint(
            home, "run", "--until", "labels", "--set", f"accel_var_percentile={percentile}", "--set", "kept_runs=2"
        )

    for percentile in (50, 60, 70):
        run(percentile)
    assert len(list(home.pieces.root.glob("labels-*"))) == 2
    replace_function(monkeypatch, behaviour.labels, lambda **_: pytest.fail("labels were made again"))
    run(60)


EXTENSION = """
import dagster as dg
from fingerprint_dag import api

@dg.asset
def counted(labels):
    return dg.MaterializeResult(metadata={"dagster/row_count": labels.height})

@dg.asset(deps=["labels"])
def looked_up():
    return dg.MaterializeResult(metadata={"dagster/row_count": api.table("labels").height})
"""


def test_a_users_plain_assets_get_this_runs_rows(home):
    (home.root / "mine.py").write_text(EXTENSION)
    home.settings_file.write_text('extensions = ["mine.py"]')
    for number in range(2):
        write_recording(home.landing / f"{number}.csv", number + 1, 5000)
        materialize(home, "counted", *(["looked_up", *TO_LABELS] if number else []))
        assert shown_rows(home, "counted") == shown_rows(home, "labels") == table(home, "labels").height
    assert shown_rows(home, "looked_up") == table(home, "labels").height


READER = """
import polars as pl
from fingerprint_dag.pipeline.declaration import stored_asset
from fingerprint_dag.settings.observation import ObservationSettings

@stored_asset({options})
def limit(trajectories: list, {argument}):
    return pl.DataFrame({{"limit": [{reads}.tailgating_s]}})
"""


@pytest.mark.parametrize(
    ("options", "argument"),
    [("", "settings"), ("settings=['tailgating_s']", "settings"), ("", "settings: ObservationSettings")],
)
def test_an_extension_that_reads_a_setting_is_made_again_when_that_changes(home, options, argument):
    (home.root / "mine.py").write_text(READER.format(options=options, argument=argument, reads="settings"))
    home.settings_file.write_text('extensions = ["mine.py"]')
    for seconds in (0.5, 0.7):
        made = Run(home, home.settings(), [{"tailgating_s": seconds}]).make_unpublished(["limit"])
        assert made.table("limit")["limit"].to_list() == [seconds]


@pytest.mark.parametrize(("options", "argument"), [("settings=['seed']", "settings"), ("settings=['seed']", "plan")])
def test_an_asset_that_reads_a_setting_outside_its_key_fails_alone(home, options, argument):
    reads = {"settings": "settings", "plan": "plan.settings"}[argument]
    (home.root / "mine.py").write_text(READER.format(options=options, argument=argument, reads=reads))
    home.settings_file.write_text('extensions = ["mine.py"]')
    assert "reads the setting tailgating_s" in fingerprint(home, "run", "--until", "limit", status=2)
    assert table(home, "labels").height


def test_the_manuals_example_adds_an_asset(home, tmp_path):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "architecture.md").read_text(), re.S)[:1]
    assert len(example.splitlines()) < 20
    (home.root / "lane_use.py").write_text(example)
    home.settings_file.write_text('extensions = ["lane_use.py"]')
    fingerprint(home, "run", "--until", "lane_use")
    fingerprint(home, "export", "lane_use", tmp_path / "lane_use.csv")
    assert table(home, "lane_use")["duration_s"].sum() == pytest.approx(table(home, "trajectories").height / 10)
    assert shown_rows(home, "lane_use") == table(home, "lane_use").height


def test_a_broken_extension_gets_one_message_with_its_line(home):
    (home.root / "mine.py").write_text("import polars\n1 / 0\n")
    assert "line 2: ZeroDivisionError" in fingerprint(home, "run", "--set", f"extensions={home.root}/mine.py", status=2)


@pytest.mark.services
def test_out_of_date_is_right_in_both_directions(trained):
    os.environ["FINGERPRINT_HOME"] = str(trained.root)
    with (
        open_instance(trained) as instance,
        define_out_of_process_context(str(ROOT / "fingerprint_dag" / "definitions.py"), "defs", instance) as context,
    ):
        graph = Graph.load(trained, trained.settings())

        def shown_status(name):
            query = STATUS.replace("NAME", name).replace("PARTITION", '"7"' if graph[name].partitioned else "null")
            answer = execute_dagster_graphql(context.process_context.create_request_context(), query)
            return answer.data["assetNodeOrError"]["staleStatus"]

        def outdated():
            """Dagster marks the first that are behind, and `status` those and all that follow from them."""
            shown = {name for name in graph if shown_status(name) != "FRESH"}
            behind = {name for name, reason in status(trained).items() if reason}
            assert behind == {name for name in graph if shown.intersection(graph.with_upstream([name]))}
            return behind

        materialize(trained, "trajectories", "segments")
        assert outdated() == set()
        drivers, segments = table(trained, "drivers"), table(trained, "segments")
        materialize(trained, "segments", partition="3", step_frames=100)
        assert {"sub_window_features", "labels", "drivers", "report"} <= outdated()
        assert not {"trajectories", "segments", "events"} & outdated()
        assert shown_rows(trained, "segments") == table(trained, "segments").height < segments.height
        assert table(trained, "drivers").equals(drivers)
        materialize(trained, "labels", step_frames=100)
        assert not {"sub_window_features", "segment_features", "labels"} & outdated()
        materialize(trained, "labels")
        assert outdated() == set()
