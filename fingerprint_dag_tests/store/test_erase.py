"""After `erase`, nothing that we wrote holds the person, and later runs leave them out."""

import base64
import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import zipfile
import zlib
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from fingerprint_dag import api
from fingerprint_dag.cli import app
from fingerprint_dag.sources.erased import Erased
from fingerprint_dag.store.home import Home
from fingerprint_dag_tests.homes import (
    EXECUTABLE,
    TRIPS,
    assert_same_tables,
    fingerprint,
    free_port,
    quick_home,
    table,
    wait_for,
    write_trips,
)
from fingerprint_dag_tests.released import unpack

NAME = "withdrawn"
SPEED = 37.125  # only they ever drive so fast, and every float format holds it exactly
BY_COLUMN = 'column_map = { time = "time", speed = "speed (m/s)", gap = "gap", driver = "who", vehicle = "trip" }\n'


def write_fleet(folder):
    """Nine trips of three people, and three of the one who withdraws."""
    write_trips(folder, range(12))
    for file in folder.glob("p3_*.csv"):
        log = pl.read_csv(file).with_columns(
            pl.col("speed (m/s)").add(22).clip(upper_bound=SPEED), gap=pl.col("gap") + 30
        )
        log.write_csv(file.with_name(file.name.replace("p3", NAME)))
        file.unlink()
    return sorted(folder.iterdir())


def tables_in(file):
    for read in (pl.read_parquet, pl.read_ipc_stream):
        with contextlib.suppress(pl.exceptions.PolarsError, OSError, pl.exceptions.PanicException):
            if (read is pl.read_parquet) == (file.suffix == ".parquet") and file.read_bytes()[:4] in (
                b"PAR1",
                b"\xff" * 4,
            ):
                yield read(file)


def contents_of(file):
    """Its bytes, and what they unpack to."""
    yield (raw := file.read_bytes())
    yield from (repr(rows.to_dict(as_series=False)).encode() for rows in tables_in(file))
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            yield from map(archive.read, archive.namelist())
    if file.suffix == ".html":
        for packed in re.findall(rb"[A-Za-z0-9+/]{200,}={0,2}", raw):
            with contextlib.suppress(ValueError, zlib.error):
                yield zlib.decompress(base64.b64decode(packed), wbits=47)


def holders(home, name=NAME, speed=SPEED):
    """Our files that have the name, or a row of theirs."""

    def has_rows(file):
        speeds = (rows[column] for rows in tables_in(file) for column in ("speed", "speed_mps") if column in rows)
        return speed and any((each > speed - 0.5).any() for each in speeds)

    ours = (file for file in home.root.rglob("*") if file.is_file() and not file.is_relative_to(home.landing))
    return [
        file
        for file in ours
        if name in str(file.relative_to(home.root))
        or any(name.encode() in each for each in contents_of(file))
        or has_rows(file)
    ]


def test_after_erase_and_another_run_no_file_of_ours_holds_the_name_or_the_rows(tmp_path):
    home = quick_home(tmp_path / "home", f'{TRIPS}models = ["boosting"]\n')
    files = {file: file.read_bytes() for file in write_fleet(home.landing)}
    fingerprint(home, "run")
    assert home.report in holders(home)
    assert holders(home, "a name that nobody has"), "the search for rows finds none"
    (own := home.root / "logs" / "notes.txt").parent.mkdir(exist_ok=True)
    own.write_text("mine")

    output = fingerprint(home, "erase", NAME.upper(), "--yes")
    assert [file for file in files if str(file) in output] == sorted(home.landing.glob(f"{NAME}_*"))
    assert holders(home) == []
    fingerprint(home, "run")
    assert holders(home) == []
    assert {file: file.read_bytes() for file in home.landing.iterdir()} == files
    assert own.read_text() == "mine"

    never = quick_home(tmp_path / "never", f'{TRIPS}models = ["boosting"]\n')
    for file in home.landing.glob("p*.csv"):
        shutil.copy(file, never.landing)
    fingerprint(never, "run", "--until", "people")
    assert_same_tables(home, never, ["people", "profiles"])


@pytest.mark.parametrize("packing", ["one table", "one archive"])
def test_a_file_that_others_share_loses_only_their_rows(tmp_path, packing):
    home = quick_home(tmp_path / "home", BY_COLUMN if packing == "one table" else TRIPS)
    files = write_fleet(tmp_path / "trips")
    if packing == "one table":
        trips = (
            pl.read_csv(file).with_columns(who=pl.lit(file.stem.split("_")[0]), trip=n) for n, file in enumerate(files)
        )
        pl.concat(trips).write_csv(shared := home.landing / "fleet.csv")
    else:
        shared = shutil.make_archive(str(home.landing / "fleet"), "zip", tmp_path / "trips")
    fingerprint(home, "run", "--until", "trajectories")
    assert holders(home)
    assert str(shared) in fingerprint(home, "erase", NAME, "--yes")
    fingerprint(home, "run", "--until", "trajectories")
    assert holders(home) == []
    assert table(home, "trajectories")["vehicle_id"].n_unique() == 9


def test_a_path_that_was_forgotten_is_erased_too_and_stays_out_when_it_is_given_again(tmp_path):
    home = quick_home(tmp_path / "home", TRIPS)
    write_fleet(home.landing)
    (theirs := tmp_path / NAME).mkdir()
    for file in home.landing.glob(f"{NAME}_*"):
        shutil.move(file, theirs)
    fingerprint(home, "run", theirs, "--until", "trajectories")
    fingerprint(home, "run", "--forget", theirs, "--until", "trajectories")
    assert f"{NAME}_3.csv, an earlier input" in fingerprint(home, "erase", NAME, "--yes")
    assert holders(home) == []
    fingerprint(home, "run", theirs, "--until", "trajectories")
    assert holders(home) == []


def test_a_home_of_the_second_release_is_cleared_of_what_its_logs_and_models_held(tmp_path):
    home = Home(unpack("format_2", tmp_path) / "home")
    assert len(holders(home, "driver1", None)) > 20
    fingerprint(home, "erase", "driver1", "--yes")
    assert holders(home, "driver1", None) == []


def test_it_asks_first_and_a_mistyped_name_erases_nothing(tmp_path):
    home = Home(unpack("format_2", tmp_path) / "home")
    before = table(home, "people")
    declined = CliRunner().invoke(app, ["erase", "driver1", "--home", str(home.root)], input="n\n")
    assert declined.exit_code != 0
    assert "Erase 'driver1'?" in declined.output
    assert "Close to it: driver" in fingerprint(home, "erase", "drivr1", "--yes", status=2)
    assert table(home, "people").equals(before)
    assert not home.erased_file.exists()


def test_without_its_only_person_a_home_is_empty_and_does_not_turn_to_the_sample(tmp_path):
    home = quick_home(tmp_path / "home", TRIPS)
    write_trips(home.landing, [0])
    fingerprint(home, "run", "--until", "trajectories")
    fingerprint(home, "erase", "p0", "--yes")
    assert "no inputs" in fingerprint(home, "run", status=1)


def test_a_name_of_several_words_is_taken_out_of_a_message_in_any_letter_case():
    erased = Erased(salt="s", people={Erased(salt="s").digest("Night Shift 2")})
    assert (
        erased.redact("night  shift 2 and night shift 21: NIGHT SHIFT 2.") == "[erased] and night shift 21: [erased]."
    )


def test_ratings_that_name_them_are_listed_and_no_message_repeats_the_name(tmp_path):
    home = quick_home(tmp_path / "home", f'{TRIPS}ratings_file = "landing/ratings.csv"\n')
    trips = [file.stem for file in write_fleet(home.landing)]
    pl.DataFrame({"vehicle_id": trips, "rating": range(12)}).write_csv(ratings := home.landing / "ratings.csv")
    fingerprint(home, "run", "--until", "ratings")
    assert table(home, "ratings").height == 12
    assert str(ratings) in fingerprint(home, "erase", NAME, "--yes")
    fingerprint(home, "run", "--until", "ratings")
    assert table(home, "ratings").height == 9
    assert holders(home) == []


@pytest.mark.services
def test_a_shared_mlflow_server_loses_the_files_and_models_of_this_home_alone(tmp_path):
    address, files = f"http://127.0.0.1:{(port := free_port())}", tmp_path / "artifacts"
    command = [Path(EXECUTABLE).with_name("mlflow"), "server", f"--port={port}", "--workers=1"]
    command += [f"--backend-store-uri=sqlite:///{tmp_path}/mlflow.db", f"--artifacts-destination={files}"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = subprocess.Popen(command, env=environment, cwd=tmp_path, start_new_session=True)
    try:
        wait_for(lambda: is_listening(port))
        settings = f'{TRIPS}models = []\nmlflow_uri = "{address}"\n'
        other, home = quick_home(tmp_path / "other", settings), quick_home(tmp_path / "home", settings)
        write_trips(other.landing, range(12))
        write_fleet(home.landing)
        fingerprint(other, "run")
        before = {file for file in files.rglob("*") if file.is_file()}
        fingerprint(home, "run")
        assert before < {file for file in files.rglob("*") if file.is_file()}
        assert "mlflow gc" in fingerprint(home, "erase", NAME, "--yes")
        assert before == {file for file in files.rglob("*") if file.is_file()}
        assert api.load_model(home=other.root).profile(other.landing).height == 12
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_second_person_is_erased_before_the_tables_are_made_again(tmp_path):
    home = quick_home(tmp_path / "home", TRIPS)
    write_trips(home.landing, range(3))
    fingerprint(home, "erase", "p0", "--yes")
    assert "Close to it: p1" in fingerprint(home, "erase", "p11", "--yes", status=2)
    assert "p1_1.csv" in fingerprint(home, "erase", "p1", "--yes")
    assert [name in home.erased() for name in ("p0", "p1", "p2")] == [True, True, False]
