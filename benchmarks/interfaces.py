"""The whole default run, and then every way of using its home: commands, Python, serving, the sensor and the UI."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import polars as pl
import requests

from benchmarks.harness import FINGERPRINT, SMALL_ROWS, Bench, Cost, apart, call, median, process, show
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.manifest import read_manifest
from fingerprint_dag_tests.homes import free_port, wait_for

LAUNCH = """mutation { launchRun(executionParams: {selector: {repositoryLocationName: "fingerprint_dag.definitions",
repositoryName: "__repository__", jobName: "profile_drivers"}, executionMetadata: {tags: [
{key: "dagster/asset_partition_range_start", value: "0"}, {key: "dagster/asset_partition_range_end", value: "15"}]}})
{ ... on LaunchRunSuccess { run { runId } } } }"""
PATIENCE_S = 1800
TEN_TIMES_SMALL = {"recordings": 1, "rows_per_recording": 10 * SMALL_ROWS}
WHOLE_RUN = "run: five models, drivers and report"


def small(bench: Bench) -> None:
    """Every interface at 150 vehicles, with default settings."""
    show("fingerprint --help", median(partial(process, FINGERPRINT, "--help"), 2 * bench.repeats + 1))
    other = bench.export("small_other.csv", recordings=1, rows_per_recording=SMALL_ROWS, first_recording=1)
    period = bench.export("period2.csv", recordings=1, first_recording=2)
    home = _every_interface(bench, bench.small, vehicles=150, repeats=bench.repeats)
    _unattended(home, [other, period])


def large(bench: Bench) -> None:
    """The commands, Python and serving at NGSIM's size, with default settings."""
    _every_interface(bench, bench.large, vehicles=1500, repeats=1)


def studies(bench: Bench) -> None:
    """What studies a finished run, on one recording of 150 vehicles and on one ten times as long."""
    for vehicles, file in {150: bench.small, 1500: bench.export("longer.csv", **TEN_TIMES_SMALL)}.items():
        home, out = Home(bench.empty("home")), bench.empty("out")
        (home.root / "settings.toml").write_text('models = ["boosting"]')
        process(FINGERPRINT, "run", file, "--home", home.root)
        apart(_write_ratings, home)
        commands = {
            "compare": ["compare", "--by", "main_lane"],
            "experiment, one variant of boosting": ["experiment", "trial", "--vary", "accel_var_percentile=70"],
            "calibrate": ["calibrate", "--out", out],
            "agreement with ratings": ["run", "--until", "rating_agreement", "--set", "ratings_file=ratings.csv"],
        }
        for what, arguments in commands.items():
            show(f"{what}, {vehicles:,}", process(FINGERPRINT, *arguments, "--home", home.root))


def _every_interface(bench: Bench, file: Path, vehicles: int, repeats: int) -> Home:
    home = _commands(bench, file, repeats)
    simulate = ["simulate", "--vehicles", vehicles, "--out", bench.empty("simulation")]
    show(f"simulate, {vehicles:,} vehicles", process(FINGERPRINT, *simulate))
    apart(_serving, home, file, bench.tiny, repeats)
    return home


def _commands(bench: Bench, file: Path, repeats: int) -> Home:
    home, out = Home(bench.empty(f"{file.stem}_home")), bench.empty("out")

    def command(what: str, *arguments: object, repeats: int = repeats) -> None:
        show(what, median(partial(process, FINGERPRINT, *arguments, "--home", home.root), repeats))

    def whole_run(program: Path) -> Cost:
        return process(program, "run", file, "--home", home.root if program == FINGERPRINT else bench.empty("home"))

    if file == bench.large:
        bench.side_by_side(WHOLE_RUN, whole_run)
    else:
        show(WHOLE_RUN, whole_run(FINGERPRINT))
    for stages, seconds in apart(_stage_times, home).items():
        show(f"  of which {stages}", Cost(seconds))
    command("run, with nothing changed", "run", repeats=bench.repeats)
    command("export drivers", "export", "drivers", out / "drivers.csv")
    command("export sub_window_features", "export", "sub_window_features", out / "features.parquet")
    command("score", "score", file, "--out", out / "scored.csv")
    site, recording, vehicle = apart(_a_driver, home)
    command("explain", "explain", vehicle, "--site", site, "--recording", recording)
    command("report", "report")
    command("compare", "compare", "--by", "main_lane", "--out", out / "compared.csv")
    variant = ["--set", "models=boosting", "--vary", "accel_var_percentile=70"]
    command("experiment, one variant of boosting", "experiment", "trial", *variant, repeats=1)
    command("export model", "export", "model", out / "model", repeats=1)
    apart(_write_ratings, home)
    command("run, after half of the vehicles are rated", "run", "--set", "ratings_file=ratings.csv", repeats=1)
    for what, cost in apart(_python_calls, home, file, bench.tiny, repeats).items():
        show(what, cost)
    return home


def _stage_times(home: Home) -> dict[str, float]:
    from fingerprint_dag.pipeline.instance import open_instance

    with open_instance(home) as instance:
        steps = instance.get_run_step_stats(instance.get_runs()[0].run_id)
    seconds = {step.step_key: (step.end_time or 0) - (step.start_time or 0) for step in steps}
    groups = {
        "networks": ["lstm", "transformer"],
        "cross-site": ["cross_site"],
        "baselines": ["logistic", "forest", "boosting"],
        "drivers": ["observations", "driver_reference", "drivers", "validation"],
        "fingerprints": ["fingerprint_windows", "fingerprint_adaptation", "fingerprint_tuning", "fingerprints"],
        "report": ["report"],
    }
    return {group: sum(seconds[name] for name in names) for group, names in groups.items()}


def _a_driver(home: Home) -> tuple[str, ...]:
    from fingerprint_dag import api

    return api.table("segments", home.root).row(0)[:3]


def _write_ratings(home: Home) -> None:
    from fingerprint_dag import api

    rated = api.table("drivers", home.root).gather_every(2)
    ratings = rated.select("site", "recording", "vehicle_id", rating=pl.col("aggressiveness_score") > 50)
    ratings.write_csv(home.root / "ratings.csv")


def _python_calls(home: Home, file: Path, tiny: Path, repeats: int) -> dict[str, Cost]:
    from fingerprint_dag import api

    readers = api.read, api.features, api.sub_window_features
    costs = {f"api.{function.__name__}": call(partial(function, file)) for function in readers}
    costs["api.table"] = call(partial(api.table, "segment_features", home.root))
    costs["api.labels"] = call(partial(api.labels, api.table("segment_features", home.root)))
    costs["api.load_model, with its imports"] = call(lambda: api.load_model(home=home.root))
    model, one = api.load_model(home=home.root), _one_vehicle(tiny)
    costs["model.profile"] = median(partial(call, partial(model.profile, file)), repeats)
    costs[f"model.profile, one vehicle of {one.height} rows"] = median(partial(call, partial(model.profile, one)), 101)
    return costs


def _one_vehicle(file: Path) -> pl.DataFrame:
    rows = pl.read_csv(file)
    return rows.filter(Vehicle_ID=rows.filter(v_Class=2)["Vehicle_ID"].mode().min())


@contextmanager
def _server(url: str, *command: object) -> Iterator[None]:
    def is_up() -> bool:
        try:
            return requests.get(url, timeout=5).ok
        except requests.RequestException:
            return False

    server = subprocess.Popen(
        list(map(str, command)),
        start_new_session=True,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        show(f"{Path(str(command[0])).name} {command[1]}, until it answers", call(lambda: wait_for(is_up)))
        yield
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _serving(home: Home, file: Path, tiny: Path, repeats: int) -> None:
    from fingerprint_dag.tracking.serving import TEXT_BYTES

    url = f"http://127.0.0.1:{(port := free_port())}"

    def request(body: bytes) -> None:
        requests.post(
            f"{url}/invocations", body, headers={"Content-Type": "text/csv"}, timeout=PATIENCE_S
        ).raise_for_status()

    one = _one_vehicle(tiny).write_csv().encode()
    with _server(f"{url}/ping", FINGERPRINT, "serve", "--port", port, "--home", home.root):
        if file.stat().st_size <= TEXT_BYTES:
            show("served request, the whole file", median(partial(call, partial(request, file.read_bytes())), repeats))
        show("served request, one vehicle", median(partial(call, partial(request, one)), 21))


@contextmanager
def ui(home: Home) -> Iterator[str]:
    """Gives Dagster's address."""
    url = f"http://127.0.0.1:{(port := free_port())}"
    ports = ["--set", f"dagster_port={port}", "--set", f"mlflow_port={free_port()}"]
    with _server(f"{url}/server_info", FINGERPRINT, "ui", "--home", home.root, *ports):
        time.sleep(10)  # the other two servers are still starting
        yield url


def drop(home: Home, file: Path, assets: Sequence[str]) -> None:
    """Under `ui`: the time from the file's settling until each of these assets, in this order, is published."""
    before, settled = read_manifest(home).assets, time.time() + home.settings().settle_s
    shutil.copy(file, home.landing)
    for name in assets:
        wait_for(lambda name=name: read_manifest(home).assets[name].pieces != before[name].pieces, PATIENCE_S)
        published = read_manifest(home).assets[name].time.timestamp()
        show(f"sensor: {file.stat().st_size / 1e6:.1f} MB dropped, to {name}", Cost(published - settled))
    wait_for(lambda: not home.busy(), PATIENCE_S)


def _unattended(home: Home, new_files: Sequence[Path]) -> None:
    process(FINGERPRINT, "run", "--home", home.root)  # back to the home's own settings

    def ask(query: str) -> dict:
        return requests.post(f"{url}/graphql", json={"query": query}, timeout=60).json()["data"]

    def launch() -> None:
        run = ask(LAUNCH)["launchRun"]["run"]["runId"]
        query = f'{{ runOrError(runId: "{run}") {{ ... on Run {{ status }} }} }}'
        wait_for(lambda: ask(query)["runOrError"]["status"] == "SUCCESS")

    with ui(home) as url:
        show("UI-started run, with nothing changed", call(launch))
        for file in new_files:
            drop(home, file, ["events", "profiles", "report"])
