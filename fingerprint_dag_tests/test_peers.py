import shutil

import polars as pl
import pytest

from benchmarks.export import COLUMNS, write_export
from benchmarks.peers import duckdb_sql, floor, job, pandas_numpy, paper_loop
from benchmarks.peers.agreement import disagreements
from fingerprint_dag.behaviour.features import FEATURE_NAMES
from fingerprint_dag.behaviour.labels import LabelRule
from fingerprint_dag.behaviour.measure import measure
from fingerprint_dag.schema import SEGMENT_KEY
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.load import load_recordings

ROWS = 30_000
# The peers' names for a sub-window's sums, and ours.
SUMS = {
    **{
        f"{name}_{a}": f"{name}_{b}"
        for name in job.QUANTITIES
        for a, b in (("n", "frames"), (1, "sum"), (2, "squares"))
    },
    **{name: name for name in ("accel_max", "accel_min", "space_headway_min", "time_headway_min", "lane_changes")},
    **{"accel_3": "accel_cubes", "hard_accels": "hard_accel_frames", "hard_brakes": "hard_brake_frames"},
    "critical": "critical_frames",
}
WHOLE_PEERS = pytest.mark.parametrize("peer", [duckdb_sql, pandas_numpy], ids=["duckdb", "pandas"])


class Product:
    def __init__(self, source):
        settings = Settings()
        recordings = [recording for recording, _ in load_recordings([source], settings)]
        measured = [measure(recording, settings) for recording in recordings]
        self.frames = pl.concat(recording.frames.filter("studied") for recording in recordings)
        self.windows = pl.concat(m.windows.select(SEGMENT_KEY).hstack(m.moments) for m in measured)
        self.features = pl.concat(m.segments for m in measured).select(*SEGMENT_KEY, *FEATURE_NAMES)
        rule = LabelRule.fit(self.features, settings)
        self.labels = self.features.select(SEGMENT_KEY).hstack(rule.apply(self.features))


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "export.csv"
    write_export(path, recordings=3, rows_per_recording=ROWS, thousands=True)
    return path


@pytest.fixture(scope="module")
def product(export):
    return Product(export)


@pytest.fixture(scope="module")
def pandas_out(export):
    pandas_numpy.run(export, export.parent / "pandas")
    return export.parent / "pandas"


def test_the_export_has_the_portals_traps(export):
    content = export.read_bytes()
    rows = pl.read_csv(export, infer_schema=False)
    assert content.startswith(b"\xef\xbb\xbfVehicle_ID,")
    assert content.count(b"\r\n") == 3 * ROWS + 1
    assert rows.columns == COLUMNS
    assert rows.n_unique() == 3 * ROWS * 0.94
    assert "9,999.99" in rows["Time_Headway"]
    origins = rows["Global_Time"].cast(int) - 100 * rows["Frame_ID"].cast(int)
    assert origins.head(50).n_unique() == origins.filter(rows["Vehicle_ID"] == "1").n_unique() == 3


def test_a_recording_is_the_same_in_whichever_file_it_is_written(tmp_path):
    def lines(name, **options):
        write_export(tmp_path / name, rows_per_recording=5, **options)
        return (tmp_path / name).read_bytes().splitlines()[1:]

    parts = lines("first", recordings=11) + lines("last", recordings=1, first_recording=11)
    assert sorted(parts) == sorted(lines("whole", recordings=12))


@WHOLE_PEERS
def test_a_peer_gives_the_products_tables(peer, export, product, tmp_path):
    peer.run(export, tmp_path)
    assert disagreements(tmp_path, product.features, product.labels) == []
    frames = pl.read_parquet(tmp_path / "trajectories.parquet")
    assert frames.height == product.frames.height
    assert frames["lane_change"].sum() == product.frames["lane_change"].sum() > 0

    def in_order(windows, columns):
        return windows.cast(dict.fromkeys(SEGMENT_KEY, pl.String)).sort(SEGMENT_KEY).select(*columns)

    sums = in_order(pl.read_parquet(tmp_path / "sub_window_sums.parquet"), SUMS)
    sums = sums.with_columns(pl.col("^.*_[12]$").fill_null(0))  # SQL's sum of nothing is null
    expected = in_order(product.windows, SUMS.values())
    assert sums.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-4, abs=1e-4, nan_ok=True)


@WHOLE_PEERS
def test_a_peer_agrees_on_the_real_export(peer, reference_data, tmp_path):
    source = reference_data / "ngsim" / "portal_export_head.csv"
    product = Product(source)
    peer.run(source, tmp_path)
    assert disagreements(tmp_path, product.features, product.labels) == []


def test_the_papers_loop_agrees_on_its_slice_and_counts_the_rest(export, product, tmp_path):
    result = paper_loop.run_slice(export, tmp_path, vehicles=3)
    assert disagreements(tmp_path, product.features, product.labels, is_slice=True) == []
    assert disagreements(tmp_path, product.features, product.labels) != []
    assert 0 < result.segments_done < result.segments_in_all == product.features.height


def test_the_floor_parses_every_row_of_the_needed_columns(export):
    assert floor.parse(export).shape == (3 * ROWS, len(job.NEEDED_COLUMNS))


@pytest.mark.parametrize(
    ("table", "column", "damage"),
    [
        ("segment_features", "speed_mean", pl.col("speed_mean") * 1.001),
        ("segment_features", "time_headway_min", pl.col("time_headway_min").fill_null(0)),
        ("labels", "aggressive", ~pl.col("aggressive")),
        ("labels", "many_lane_changes", pl.lit(True)),
    ],
)
def test_a_wrong_column_is_named(table, column, damage, pandas_out, product, tmp_path):
    path = shutil.copytree(pandas_out, tmp_path / "out") / f"{table}.parquet"
    pl.read_parquet(path.read_bytes()).with_columns(damage.alias(column)).write_parquet(path)
    (message,) = disagreements(path.parent, product.features, product.labels)
    assert message.startswith(f"{column}: differs")
