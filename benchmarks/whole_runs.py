"""Whole runs in a new home, beside those of another release."""

from pathlib import Path

from benchmarks.harness import Bench, Cost, apart, process
from benchmarks.readers import write_sumo_xml

XML_VEHICLES = 5000


def whole_runs(bench: Bench) -> None:
    """In a new home with default settings, and beside another release if one is given."""

    def compare(what: str, *arguments: object, repeats: int = 1) -> None:
        bench.side_by_side(what, lambda program: bench.run(*arguments, program=program), repeats)

    def reproduce(program: Path) -> Cost:
        bench.run(bench.small, "--until", "labels", program=program)
        return process(program, "reproduce", "--home", bench.folder / "home")

    compare("the built-in sample")
    if bench.own_files:
        compare("your files", *bench.own_files)
    compare("NGSIM's size, to labels", bench.large, "--until", "labels", repeats=bench.repeats)
    xml = apart(write_sumo_xml, bench.empty("formats"), XML_VEHICLES)
    compare(f"SUMO XML of {XML_VEHICLES:,} vehicles, to trajectories", xml, "--until", "trajectories")
    bench.side_by_side("reproduce, on 150 vehicles", reproduce)
    compare("150 vehicles, with no classifier", bench.small, "--set", "models=[]", repeats=bench.repeats)
