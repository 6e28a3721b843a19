import gzip

import polars as pl
from polars.testing import assert_frame_equal

from fingerprint_dag.settings import Settings
from fingerprint_dag.sources.decoding import tables
from fingerprint_dag.sources.read import read_table
from fingerprint_dag.sources.report import SourceReport
from fingerprint_dag.trajectories.planning.recordings import RecordingPlan, SourceFile, plan_recordings
from fingerprint_dag_tests.scenes import US101_ORIGIN_MS, as_ngsim, load_all, load_one, saved, scene

TABLE = as_ngsim(scene(3, 2))


def source_file(name, digest, table):
    report = read_table(table, Settings(), lambda part, rows: None)
    return SourceFile(name, digest, SourceReport.model_validate_json(report.model_dump_json()))


def test_a_plan_ignores_the_order_of_files_copies_and_unrelated_files():
    first, second = source_file("a", "1", TABLE[:30]), source_file("b", "2", TABLE[30:])
    later = source_file("c", "0", as_ngsim(scene(3, 2), US101_ORIGIN_MS + 863_100))
    clockless = source_file("d", "3", TABLE.drop("Global_Time"))
    (alone,) = plan_recordings([first, second], Settings())
    plans = plan_recordings([clockless, second, later, SourceFile("a copy", "1", first.report), first], Settings())
    assert len(plans) == 3
    assert RecordingPlan.model_validate_json(alone.model_dump_json()) in plans
    assert [digest for digest, _ in alone.parts] == ["1", "2"]


def test_a_file_given_twice_counts_once(tmp_path):
    paths = [saved(TABLE.drop("Global_Time"), tmp_path / name) for name in ("a.csv", "copy of a.csv")]
    assert load_one(paths)[1]["rows_read"] == TABLE.height
    assert len(plan_recordings([source_file(name, "1", TABLE) for name in "ab"], Settings())[0].parts) == 1


def test_a_file_with_no_clock_beside_other_forms_of_itself_is_one_recording(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "BATCH_ROWS", 50)
    table = as_ngsim(scene(3, 10)).drop("Global_Time")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(saved(table, tmp_path / "a.csv").read_bytes()))
    table.write_parquet(tmp_path / "a.parquet")
    recording, counts = load_one(tmp_path / "a.csv")
    ((merged, quality),) = load_all(tmp_path)
    assert_frame_equal(merged.frames, recording.frames)
    assert quality.filter(measure="dropped_duplicate")["value"].item() == 2 * counts["rows_read"]


def test_files_with_no_clock_that_only_start_and_end_alike_stay_apart(tmp_path):
    table = as_ngsim(scene(1, 30)).drop("Global_Time")
    saved(table, tmp_path / "a.csv")
    saved(table.with_columns(pl.col("v_Vel") + pl.col("Frame_ID").is_between(100, 200)), tmp_path / "b.csv")
    assert len(load_all(tmp_path)) == 2
