import os
from pathlib import Path

import dagster as dg
import pytest

from fingerprint_dag.pipeline.catalogue import ARTIFACTS, stages_of
from fingerprint_dag.pipeline.instance import open_instance
from fingerprint_dag.pipeline.job import ALL_PARTITIONS, JOB_NAME
from fingerprint_dag.pipeline.repository import build_definitions
from fingerprint_dag.pipeline.stages.makers import MAKERS
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.plan import STAGES
from fingerprint_dag.store.results import Results
from fingerprint_dag_tests.homes import quick_home, table, wait_for, write_recording


@pytest.fixture
def home(tmp_path):
    home = quick_home(tmp_path / "home", "step_frames = 100\n")
    write_recording(home.landing / "first.csv", 0)
    os.environ["FINGERPRINT_HOME"] = str(home.root)
    return home


def materialize(home, asset, **options):
    job = build_definitions().resolve_implicit_global_asset_job_def()  # as the asset graph does
    with open_instance(home) as instance:
        return job.execute_in_process(asset_selection=[dg.AssetKey(asset)], instance=instance, **options)


def test_the_definitions_load_and_cover_every_stage(home):
    definitions = build_definitions()
    dg.Definitions.validate_loadable(definitions)
    assert all(spec.description for spec in definitions.resolve_all_asset_specs())
    assert stages_of(artifact.name for artifact in ARTIFACTS) == set(STAGES) == set(MAKERS)


def test_the_top_level_instance_settings_are_those_that_a_home_gets(home):
    open_instance(home).dispose()
    assert (Path(__file__).parents[2] / "dagster.yaml").read_text() == (home.dagster / "dagster.yaml").read_text()


def test_the_launchpad_takes_every_setting(home):
    job = build_definitions().resolve_job_def(JOB_NAME)
    config = dg.validate_run_config(job, {"resources": {"settings": {"config": Settings().model_dump()}}})
    assert set(config["resources"]["settings"]["config"]) == set(Settings.model_fields)


def test_what_the_launchpad_leaves_out_follows_the_settings_file(home):
    config = {"resources": {"settings": {"config": {"accel_var_percentile": 50}}}}
    materialize(home, "labels", run_config=config, tags=ALL_PARTITIONS)
    settings = Results.published(home).plan.settings
    assert (settings.accel_var_percentile, settings.step_frames) == (50, 100)


def test_one_partition_is_materialized_alone_and_labels_never_use_a_stale_one(home):
    [event] = materialize(home, "segments", partition_key="3").get_asset_materialization_events()
    assert event.partition == "3"
    assert (
        event.materialization.metadata["dagster/partition_row_count"].value
        == table(home, "segments").filter(partition=3).height
    )
    write_recording(home.landing / "second.csv", 1)
    materialize(home, "labels", tags=ALL_PARTITIONS)
    assert table(home, "labels").height == table(home, "segments").height
    assert table(home, "labels")["recording"].n_unique() == 2


def test_a_watcher_hears_of_events_while_the_writer_keeps_its_file_open(home):
    with open_instance(home) as writer, open_instance(home) as reader:
        run, heard = writer.add_run(dg.DagsterRun(JOB_NAME)), []
        writer.report_engine_event("first", run)
        reader.watch_event_logs(run.run_id, None, lambda event, _: heard.append(event.message))
        writer.report_engine_event("second", run)
        assert wait_for(lambda: "second" in heard, 30)


def test_a_launch_that_names_no_partition_covers_them_all(home):
    assert materialize(home, "segments").success
    assert table(home, "segments")["partition"].n_unique() > 1
