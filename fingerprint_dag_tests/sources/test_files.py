import subprocess
import sys

import pytest
import xxhash

from fingerprint_dag.errors import InputError
from fingerprint_dag.sources.files import companions, content_digest, find_inputs


def make(folder, *names, content="x"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return [folder / name for name in names]


def test_a_folder_gives_its_data_files_and_nothing_else(tmp_path):
    data = make(tmp_path, "01_tracks.csv", "a.csv.gz", "deep/er/b.txt")
    make(tmp_path, ".hidden.csv", ".git/c.csv", "d.csv.part", "e.tmp", "f.crdownload", "~$g.xlsx", "h.csv~")
    make(tmp_path, "truth.csv", "01_tracksMeta.csv", "01_recordingMeta.csv", "README.txt", "map.png", "x.rou.xml")
    make(tmp_path, "log.xml", content="<?xml version='1.0'?><!-- <fcd-export a> --><lanechanges/>")
    data += make(tmp_path, "run.xml", content="<!-- <sumoConfiguration > --><fcd-export/>")
    assert find_inputs([tmp_path, data[0]]) == sorted(data)


def test_a_shell_pattern_may_name_companions_beside_their_file(tmp_path):
    paths = make(tmp_path, "01_tracks.csv", "01_tracksMeta.csv")
    assert find_inputs(paths) == paths[:1]


def test_a_link_back_to_the_folder_is_followed_once(tmp_path):
    paths = make(tmp_path, "a.csv")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert find_inputs([tmp_path]) == paths


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv: there is no such file"):
        find_inputs([tmp_path / "gone.csv"])


def test_companions_are_those_of_the_files_own_format(tmp_path):
    tracks, *metadata = make(tmp_path, "01_tracks.csv", "01_recordingMeta.csv", "01_tracksMeta.csv")
    other, _, routes = make(tmp_path, "ngsim.csv", "02_tracksMeta.csv", "road.rou.xml")
    (fcd,) = make(tmp_path, "fcd.csv", content="timestep_time;vehicle_id")
    assert (companions(tracks), companions(fcd), companions(other)) == (metadata, [routes], [])


def test_the_digest_is_of_all_the_bytes(tmp_path):
    (path,) = make(tmp_path, "a.csv", content="row\n" * 400_000)
    assert content_digest(path) == xxhash.xxh3_128_hexdigest(path.read_bytes())


def test_finding_inputs_needs_no_heavy_library():
    code = "import sys, fingerprint_dag.sources.files; sys.exit(bool({'polars', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
