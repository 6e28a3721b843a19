"""The report at full size: time to build, size, and time to open in Chromium.

The page is open once its tables work. The figures follow.

    python -m benchmarks.report [--vehicles 12000] [--trips | --fleet] [--home HOME] [--out report.html]

The input is a profiled home repeated under other recording names: HOME, or else the built-in sample, with one model.
With --trips it is 100 simulated people's trips of a minute, each a recording, and --vehicles counts the trips.
With --fleet it is the simulated fleet's trips of 20 minutes. Each copy has a town of its own, to fill the map.
"""

import argparse
import dataclasses
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import fields
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs
from playwright.sync_api import sync_playwright

from benchmarks import trips
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.page import write_report
from fingerprint_dag.schema import Recording, RecordingInfo
from fingerprint_dag.sources.sample.fleet import Fleet
from fingerprint_dag.store.home import Home
from fingerprint_dag.store.results import Results, reference_in
from fingerprint_dag.trajectories.joining import join_recordings

QUICK = 'models = ["logistic"]\nfolds = 2\n'
TARGETS = {"build (s)": 20, "size (MB)": 25, "open (s)": 3}
OPENINGS = 3
# The page's own clock, which starts with the navigation, at each change of its state.
STOPWATCH = """
window.reached = {};
new MutationObserver(() => (reached[document.body.dataset.state] ??= performance.now() / 1000))
    .observe(document, {subtree: true, attributeFilter: ["data-state"]});
"""


def repeated(data: ReportData, copies: int) -> ReportData:
    random = np.random.default_rng(0)

    def moved(table: pl.DataFrame, copy: int) -> pl.DataFrame:
        return table.with_columns(cs.by_name("longitude", require_all=False) + copy / 3)

    def repeat(table: pl.DataFrame | None) -> pl.DataFrame | None:
        if table is None:
            return None
        copied = (moved(table, copy).with_columns(pl.col("recording") + f" ({copy})") for copy in range(copies))
        return pl.concat(copied, rechunk=True)

    def varied(table: pl.DataFrame) -> pl.DataFrame:
        """Exact copies would compress, and find their neighbours, more easily than different drivers do."""
        names = table.select(cs.float() - cs.ends_with("itude")).columns
        return table.with_columns(table[name] * random.uniform(0.8, 1, table.height) for name in names)

    def renamed(info: RecordingInfo, copy: int) -> RecordingInfo:
        joined = {vehicle: renamed(own, copy) for vehicle, own in info.joined.items()}
        return info.model_copy(update={"name": f"{info.name} ({copy})", "joined": joined})

    originals = list(join_recordings(data.recordings()))

    def recordings() -> Iterator[Recording]:
        for copy, one in product(range(copies), originals):
            yield Recording(renamed(one.info, copy), moved(one.frames, copy), one.vehicles)

    return dataclasses.replace(
        data,
        recordings=recordings,
        drivers=varied(repeat(data.drivers)),
        events=varied(repeat(data.events)),
        quality=repeat(data.quality),
        labels=repeat(data.labels),
        predictions=repeat(data.predictions),
        fingerprints=repeat(data.fingerprints),
    )


def time_to_open(path: Path) -> tuple[dict[str, float], str]:
    """The median seconds to each of the page's states, each time in a new browser, and what it says it thinned."""
    openings = []
    with sync_playwright() as playwright:
        for _ in range(OPENINGS):
            with playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser:
                page = browser.new_page()
                page.add_init_script(STOPWATCH)
                page.set_default_timeout(120_000)
                page.goto(path.resolve().as_uri())
                page.wait_for_selector("body[data-state=drawn]")
                openings.append(page.evaluate("reached"))
                thinned = " ".join(page.locator("#thinned").all_inner_texts())
    return {state: statistics.median(each[state] for each in openings) for state in ("open", "drawn")}, thinned


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--vehicles", type=int, default=12_000, help="at least this many")
    parser.add_argument("--trips", action="store_true")
    parser.add_argument("--fleet", action="store_true")
    parser.add_argument("--home", type=Path)
    parser.add_argument("--out", type=Path, help="where to keep the report")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.home is None:
            Path(folder, "settings.toml").write_text(trips.SETTINGS if options.trips else QUICK)
            if options.trips:
                trips.write_trips(Home(Path(folder)).create().landing, 100 * trips.TRIPS_EACH)
            if options.fleet:
                Fleet(minutes=20).write(Home(Path(folder)).create().landing)
            command = [Path(sys.executable).with_name("fingerprint"), "run", "--home", folder]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        results = Results.published(Home.find(options.home or folder))
        tables = {each.name: results.table(each.name) for each in fields(ReportData) if each.name in results.pieces}
        reference = reference_in(results.piece("driver_reference"))
        data = ReportData.of(tables, settings=results.plan.settings, recordings=results.recordings, reference=reference)
        data = repeated(data, -(-options.vehicles // data.drivers.height))
        path = options.out or Path(folder, "report.html")
        started, cpu_started = time.perf_counter(), time.process_time()
        write_report(data, path)
        figures = {"build (s)": time.perf_counter() - started, "build (CPU s)": time.process_time() - cpu_started}
        figures["size (MB)"] = path.stat().st_size / 1e6
        seconds, thinned = time_to_open(path)
    figures |= {"open (s)": seconds["open"], "every figure drawn (s)": seconds["drawn"]}
    hours = data.drivers["duration_s"].sum() / 3600
    print(f"{data.drivers.height:,} vehicles, {hours:,.0f} hours of driving, {data.events.height:,} events")
    for name, value in figures.items():
        print(f"{name:24}{value:7.2f}" + (f"   at most {TARGETS[name]}" if name in TARGETS else ""))
    print(thinned or "Nothing was thinned.")
    if missed := [name for name, most in TARGETS.items() if figures[name] > most]:
        sys.exit(f"Missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
