"""SUMO's own output, under the options and route files that change what it means."""

import subprocess
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag.errors import InputError
from fingerprint_dag.sources.files import companions
from fingerprint_dag_tests.scenes import as_sumo, floating_cars, load_all, load_one, saved, scene, times

FLOW = '<flow id="car" type="car" from="A0B0" to="A0B0" end="60" number="30" departSpeed="desired"/>'
NAMED = "".join(
    f'<trip id="{name}" type="car" from="A0B0" to="A0B0" depart="{2 * place}"/>'
    for place, name in enumerate("abcdefgh")
)


@pytest.fixture(scope="module")
def simulate(tmp_path_factory):
    programs = Path(pytest.importorskip("sumo").SUMO_HOME) / "bin"
    net = tmp_path_factory.mktemp("sumo") / "road.net.xml"
    grid = ["--grid", "--grid.x-number=2", "--grid.y-number=1", "--grid.length=400"]
    subprocess.run([programs / "netgenerate", *grid, "-o", net], check=True, capture_output=True)

    def run(output, *options, types='<vType id="car"/>', demand=FLOW):
        routes = output.with_name("road.rou.xml")
        routes.write_text(f"<routes>{types}{demand}</routes>")
        command = [programs / "sumo", "-n", net, "-r", routes, "--fcd-output", output, "--xml-validation=never"]
        subprocess.run([*command, *options], check=True, capture_output=True)
        return output

    return run


def assert_traffic(path, complete, **settings):
    recording, counts = load_one(path, **settings)
    assert (recording.info.complete_traffic, counts["traffic_subset"]) == (complete, not complete)
    assert (recording.frames["leader_id"].count() > 0) == complete


@pytest.mark.parametrize(
    ("options", "complete"),
    [
        ([], True),
        (["--device.fcd.probability=1"], True),
        (["--device.fcd.probability=0.5"], False),
        (["--device.fcd.probability=0.5", "--write-metadata"], False),
        (["--device.fcd.explicit=a,c,f"], False),
    ],
)
def test_the_options_in_the_xml_say_whether_it_is_a_sample(options, complete, simulate, tmp_path):
    assert_traffic(simulate(tmp_path / "fcd.xml", *options, demand=NAMED), complete)


@pytest.mark.parametrize(
    ("options", "complete"),
    [
        ([], True),
        (["--device.fcd.begin=30"], True),
        (["--device.fcd.probability=0.6"], False),
        (["--device.fcd.probability=0.5", "--device.fcd.deterministic"], False),
    ],
)
def test_the_ids_in_a_table_show_whether_it_is_a_sample(options, complete, simulate, tmp_path):
    path = simulate(tmp_path / "fcd.csv", *options)
    assert_traffic(path, complete)
    assert_traffic(path, True, traffic="complete")


def test_unused_numbers_are_no_sample_where_the_options_say_so(simulate, tmp_path):
    trips = (f'<trip id="{3 * k}" type="car" from="A0B0" to="A0B0" depart="{2 * k}"/>' for k in range(15))
    assert_traffic(simulate(tmp_path / "fcd.xml", demand="".join(trips)), True)


@pytest.mark.parametrize(("key", "value"), [("has.fcd.device", "false"), ("device.fcd.probability", "0.1")])
def test_a_route_file_may_keep_a_type_out_of_the_output(key, value, simulate, tmp_path):
    types = f'<vType id="car"/><vType id="unseen"><param key="{key}" value="{value}"/></vType>'
    path = simulate(tmp_path / "fcd.xml", types=types, demand=NAMED.replace('"c" type="car"', '"c" type="unseen"'))
    assert 'id="c"' not in path.read_text()
    assert_traffic(path, False)


@pytest.mark.parametrize("header", ["plain", "full"])
def test_every_kind_of_column_header_gives_the_same_frames(header, simulate, tmp_path):
    types = '<vType id="car" length="3.5"/>'
    usual = load_one(simulate(tmp_path / "usual.csv", types=types))[0]
    path = simulate(tmp_path / "other.csv", f"--output.column-header={header}", types=types)
    assert_frame_equal(load_one(path)[0].frames, usual.frames)
    assert companions(path) == [tmp_path / "road.rou.xml"]


def test_a_table_with_common_names_is_not_taken_for_sumos():
    table = as_sumo(scene(2, 2)).drop("vehicle_leaderGap").rename(lambda name: name.partition("_")[2])
    with pytest.raises(InputError, match="column_map"):
        load_all(table.with_columns(pos="x"))


def with_types(folder, names, **route_files):
    cars = {name: {"at": 40.0 * place + 10 * times(2), "type": name} for place, name in enumerate(names)}
    for name, types in route_files.items():
        (folder / f"{name}.rou.xml").write_text(f"<routes>{types}</routes>")
    frames = load_one(saved(floating_cars(times(2), cars), folder / "fcd.csv"))[0].frames
    sizes = frames.select("vehicle_id", "vehicle_class", pl.col("length_m", "width_m").cast(float).round(2))
    return {name: tuple(rest) for name, *rest in sizes.rows()}


def test_a_type_inherits_its_class_and_size(tmp_path):
    """The values are those that SUMO 1.29 gives through TraCI."""
    children = """<vType id="slow" refId="lorry"/><vType id="short" refId="slow" length="9"/>
        <vType id="moped" refId="lorry" vClass="moped"/><vType id="bike" refId="DEFAULT_BIKETYPE"/>"""
    parent = '<vType id="lorry" vClass="truck" length="16"/>'
    assert with_types(tmp_path, ["slow", "short", "moped", "bike"], a=children, b=parent) == {
        "slow": ("truck", 16, 2.4),
        "short": ("truck", 9, 2.4),
        "moped": ("motorcycle", 16, 2.4),
        "bike": ("other", 1.6, 0.65),
    }


def test_an_old_name_of_a_vclass_is_understood(tmp_path):
    assert with_types(tmp_path, ["a"], a='<vType id="a" vClass="public_transport"/>') == {"a": ("truck", 12, 2.5)}


def test_what_a_type_inherits_from_an_unknown_one_is_unknown(tmp_path):
    children = '<vType id="orphan" refId="absent" length="9"/><vType id="child" refId="twice"/><vType id="twice"/>'
    found = with_types(tmp_path, ["orphan", "child"], a=children, b='<vType id="twice" vClass="bus"/>')
    assert found == {"orphan": (None, 9, None), "child": (None, None, None)}


def test_a_type_that_inherits_from_itself_is_refused(tmp_path):
    with pytest.raises(InputError, match="inherits from itself"):
        with_types(tmp_path, ["a"], a='<vType id="a" refId="b"/><vType id="b" refId="a"/>')
