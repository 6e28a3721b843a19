"""Each reader, from the file to cleaned recordings, at 150 vehicles and at the size of one NGSIM period."""

import gzip
import os
import shutil
import zipfile
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.harness import Bench, Cost, apart, call, median, show
from fingerprint_dag.settings import Settings
from fingerprint_dag.trajectories.load import load_recordings
from fingerprint_dag_tests import scenes

SECONDS = 44
VEHICLES = (150, 2300)  # at 10 Hz, 66,000 rows and a million
COLUMN_MAP = {"vehicle": "vehicle", "time": "time", "position": "position", "speed": "speed", "lane": "lane"}


def readers(bench: Bench) -> None:
    """File to cleaned recordings through the Python API, then thousands separators at NGSIM's size."""
    for vehicles in VEHICLES:
        for name, path in apart(_write_formats, bench.empty("formats"), vehicles).items():
            cost = apart(_time_reading, path, bench.repeats if vehicles == min(VEHICLES) else 1)
            show(f"{name}, {vehicles:,} vehicles", cost, f"{path.stat().st_size / 1e6:.0f} MB")
    bench.empty("formats")
    files = [bench.export("large.csv"), bench.export("thousands.csv", thousands=True)]
    plain, separated = map(bench.to_labels, files)
    show("export to labels", plain)
    show("the same with thousands separators", separated, f"{separated.seconds / plain.seconds:.2f} x")


def _time_reading(path: Path, repeats: int) -> Cost:
    settings = Settings(column_map=COLUMN_MAP if path.stem == "mapped" else {})
    return median(partial(call, lambda: sum(1 for _ in load_recordings([path], settings))), repeats)


def write_sumo_xml(folder: Path, vehicles: int) -> Path:
    (file := folder / "sumo.xml").write_text(scenes.sumo_xml(scenes.as_sumo(scenes.scene(vehicles, SECONDS))))
    return file


def _write_formats(folder: Path, vehicles: int) -> dict[str, Path]:
    rows = scenes.scene(vehicles, SECONDS)
    ngsim, sumo = scenes.as_ngsim(rows), scenes.as_sumo(rows)
    csv = scenes.saved(ngsim, folder / "ngsim.csv")
    ngsim.write_parquet(folder / "ngsim.parquet")
    with csv.open("rb") as plain, gzip.open(folder / "ngsim.csv.gz", "wb", compresslevel=1) as packed:
        shutil.copyfileobj(plain, packed)
    with zipfile.ZipFile(folder / "ngsim.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(csv, csv.name)
    text = ngsim.select(pl.concat_str(pl.lit(""), pl.all(), separator="   "))
    scenes.write_highd(folder, scenes.scene(vehicles, SECONDS, rate_hz=25))
    files = {
        "NGSIM CSV": csv,
        "NGSIM text": scenes.saved(text, folder / "ngsim.txt", include_header=False),
        "NGSIM Parquet": folder / "ngsim.parquet",
        "NGSIM .gz": folder / "ngsim.csv.gz",
        "NGSIM .zip": folder / "ngsim.zip",
        "highD": folder / "01_tracks.csv",
        "SUMO CSV": scenes.saved(sumo, folder / "sumo.csv", separator=";"),
        "SUMO XML": write_sumo_xml(folder, vehicles),
        "TGSIM": scenes.saved(scenes.as_tgsim(rows), folder / "tgsim.csv"),
        "column map": scenes.saved(rows.select(COLUMN_MAP.values()), folder / "mapped.csv"),
    }
    if vehicles == min(VEHICLES):  # writing a million rows of it takes minutes
        ngsim.write_excel(files.setdefault("NGSIM xlsx", folder / "ngsim.xlsx"))
    os.sync()  # or writing them back would be charged to the first reader
    return files
