import dataclasses

import plotly.graph_objects as go
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fingerprint_dag.drivers.explain import explain_score
from fingerprint_dag.drivers.observation.observe import mark_frames
from fingerprint_dag.drivers.similar import similar_drivers
from fingerprint_dag.report import motion, traces
from fingerprint_dag.report.data import ModelOrigin
from fingerprint_dag.report.page import write_driver_page, write_report
from fingerprint_dag.schema import PLACE, VEHICLE_KEY, Recording
from fingerprint_dag.settings import Settings
from fingerprint_dag.store.migration import upgraded_drivers
from fingerprint_dag.trajectories import runs
from fingerprint_dag.trajectories.load import load_recordings
from fingerprint_dag_tests.report.pages import (
    MARKUP,
    SETTINGS,
    Page,
    bare,
    changed,
    first_vehicles,
    made_up_verdict,
    scored,
    with_markup,
    without,
)
from fingerprint_dag_tests.scenes import as_ngsim, scene


@pytest.fixture
def report(tmp_path):
    def write(data):
        write_report(data, tmp_path / "report.html")
        return Page(tmp_path / "report.html")

    return write


@pytest.fixture(scope="module")
def page(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(data, path)
    return Page(path)


def test_the_five_questions_come_in_order(page):
    questions = ["What data is this", "Who drives how?", "What did this driver", "Where on the road?", "How good are"]
    places = [page.text.index(question) for question in questions]
    assert places == sorted(places)


def test_the_same_tables_give_the_same_file(data, page, report):
    assert report(data).source == page.source


def test_a_recording_that_is_traced_in_many_blocks_gives_the_same_page(data, page, report, monkeypatch):
    monkeypatch.setattr(runs, "BLOCK_ROWS", 10_000)
    monkeypatch.setattr(motion, "COPIED_ROWS", 25_000)
    blockwise = report(data)
    assert blockwise.content["events"] == page.content["events"]
    assert_frame_equal(blockwise.traces(), page.traces())


def test_every_figure_is_valid_plotly_and_names_its_quantities(page):
    figures = page.content["figures"]
    assert set(figures) == {
        *("scores", "map", "styles"),
        *("models", "confusion", "calibration", "early", "traffic"),
    }
    for figure in figures.values():
        layout = go.Figure(figure).layout
        assert all(axis.title.text for axis in (layout.xaxis, layout.yaxis) if axis.type != "category")


def test_a_driver_has_the_explanation_and_the_neighbours_that_explain_gives(data, page):
    vehicle = data.events["vehicle_id"][0]
    ids = page.content["drivers"]["vehicle_id"]
    details = page.content["details"][str(ids.index(vehicle))]
    driver = data.drivers.filter(vehicle_id=vehicle).row(0, named=True)
    assert details["sentences"] == explain_score(driver, data.events, data.reference)
    assert [ids[row] for row in details["similar"]] == similar_drivers(data.drivers, vehicle)["vehicle_id"].to_list()


def test_similar_drivers_are_those_with_the_nearest_learnt_fingerprint(data, report):
    number = pl.int_range(pl.len())
    vector = pl.when(number < 79).then(pl.concat_arr([number.cast(pl.Float32) ** 2] * 32))
    page = report(dataclasses.replace(data, fingerprints=data.drivers.select(*VEHICLE_KEY, fingerprint=vector)))
    assert [page.content["details"][row]["similar"] for row in ("0", "79")] == [[1, 2, 3, 4, 5], []]


def test_a_driver_of_a_released_home_has_a_page(data, tmp_path):
    released = upgraded_drivers(data.drivers.drop("unscored_reason", "driver", "file", "vehicle_class", "main_lane"))
    write_driver_page(dataclasses.replace(data, drivers=released), released.row(0, named=True), None, tmp_path / "a")
    assert Page(tmp_path / "a").content["details"]["0"]["sentences"][0].startswith("The score is")


def test_small_data_keeps_every_frame(sample, page):
    frames, samples = mark_frames(sample[0], SETTINGS), page.traces()
    columns = ["frame", "lane", "speed_mps", "accel_mps2"]
    assert_frame_equal(samples[columns], frames[columns], check_dtypes=False, abs_tol=0.0101)
    ids = pl.Series(page.content["drivers"]["vehicle_id"])
    assert ids.gather(samples["row"].cast(int)).to_list() == frames["vehicle_id"].to_list()
    assert "Thinned" not in page.text


def test_large_data_is_thinned_and_says_so_but_keeps_every_driver_and_lane_change(data, sample, report, monkeypatch):
    monkeypatch.setattr(traces, "MOST_SAMPLES", sample[0].frames.height // 20)
    monkeypatch.setattr(traces, "HIGHEST_SCORES", 3)
    page = report(data)
    traced = data.drivers.filter(pl.Series(page.content["drivers"]["traced"]))
    assert "a sample every 1 s" in page.text
    assert f"here for {traced.height} of 80 drivers" in page.text
    seconds = data.drivers.sort("first_frame", maintain_order=True)["duration_s"].cum_sum()
    assert 0 <= traced.height - (seconds <= traces.MOST_SAMPLES).sum() <= traces.HIGHEST_SCORES
    assert traced["aggressiveness_score"].max() == data.drivers["aggressiveness_score"].max()
    changes = sample[0].frames.filter("lane_change").join(traced, on="vehicle_id", how="semi")["frame"]
    drawn = page.traces().filter(pl.col("lane").diff() != 0, pl.col("track").diff() == 0)["frame"]
    assert changes.len() > 0
    assert sorted(drawn) == sorted(changes)


def test_thinned_motion_still_reaches_the_worst_of_every_event(data, sample, report, monkeypatch):
    monkeypatch.setattr(traces, "MOST_SAMPLES", sample[0].frames.height // 9)
    page = report(data)
    assert "a sample every 1 s" in page.text
    events, samples = pl.DataFrame(page.content["events"]), page.traces()
    tailgating = events.filter(kind=0).rows(named=True)
    assert len(tailgating) > 5
    for event in tailgating:
        during = samples.filter(pl.col("frame").is_between(event["start_frame"], event["end_frame"]), row=event["row"])
        assert during["time_gap_s"].min() == pytest.approx(event["peak"], abs=0.0061)


def test_findings_lead_the_page(data, page):
    lead = page.text[: page.text.index("What data is this")]
    assert f"typical and {(data.drivers['score_high'] < 50).sum()} clearly calmer" in lead
    assert f"tailgating, with {data.events.filter(kind='tailgating').height} of {data.events.height} events" in lead
    assert "correlate at 0.71 (95% interval 0.62 to 0.79)" in lead


def test_what_could_not_be_measured_is_never_a_zero(sample, reference, report):
    few = first_vehicles(sample[0], 3)
    alone = without(few, "lane", "lane_change", "leader_id", "spacing_m", "time_headway_s", "lateral_m")
    alone = scored(reference, [alone], Settings(hard_braking_mps2=9))
    assert "Safety events 0 " in report(alone).text
    assert "No safety event was found. Not measured: tailgating, low time to collision, " in report(alone).text
    text = report(scored(reference, [bare(few)])).text
    assert "Safety events not measured " in text
    assert "Safety events were not measured" in text


def test_no_place_and_no_date_gets_into_a_page(sample, reference, report, tmp_path):
    few = first_vehicles(sample[0], 20)
    places = {"latitude": 48.137, "longitude": 11.575, "x_m": 691_607.0, "y_m": 5_334_760.0, "heading_deg": None}
    columns = (pl.lit(value, PLACE[name]).alias(name) for name, value in places.items())
    placed, unplaced = (scored(reference, [each]) for each in (changed(few, *columns, epoch_s=1.7e9), few))
    assert placed.events["latitude"].count() == placed.events["time"].count() == placed.events.height > 0
    assert report(placed).source == report(unplaced).source
    for name, data in {"placed": placed, "unplaced": unplaced}.items():
        driver = data.drivers.filter(vehicle_id=data.events["vehicle_id"][0]).row(0, named=True)
        write_driver_page(data, driver, None, tmp_path / name)
    assert Page(tmp_path / "placed").source == Page(tmp_path / "unplaced").source


def test_the_arms_of_a_junction_get_no_time_space_diagram(sample, reference, report):
    few = first_vehicles(sample[0], 5)
    in_plane = changed(few, pl.col("position_m").alias("x_m"), pl.col("lateral_m").cast(pl.Float64).alias("y_m"))
    assert "Where on the road?" in report(scored(reference, [in_plane])).text
    assert "Where on the road?" not in report(scored(reference, [without(in_plane, "lateral_m")])).text


def test_a_model_with_no_record_of_its_training_is_still_named(data, report):
    page = report(dataclasses.replace(data, model=ModelOrigin("mine", False, None)))
    assert "“mine”, trained on 80 vehicles from files that it does not name" in page.text
    assert "from simulation" not in page.text


def test_an_attribute_may_have_a_name_that_the_page_uses_itself(sample, reference, report):
    few = first_vehicles(sample[0], 3)
    names = {"row": pl.lit("front"), "lane": pl.lit("slow"), "traced": pl.lit("no")}
    few = dataclasses.replace(few, vehicles=few.vehicles.with_columns(**names))
    data = scored(reference, [few])
    page = report(dataclasses.replace(data, drivers=data.drivers.with_columns(**names)))
    assert page.content["attributes"] == {"row": ["front"] * 3, "lane": ["slow"] * 3, "traced": ["no"] * 3}


def test_simulated_data_is_marked_and_only_real_public_sites_are_credited(sample, reference, page, report):
    few = first_vehicles(sample[0], 2)
    real = changed(few, site="us-101", simulated=False)
    ngsim, other = report(scored(reference, [real])), report(scored(reference, [changed(real, site="A3")]))
    assert "Nothing on this page describes real drivers" in page.text
    assert "imulated" not in ngsim.text
    assert ["CC BY-SA 3.0" in each.text for each in (page, ngsim, other)] == [False, True, False]
    assert "Joint Research Centre" in report(scored(reference, [changed(real, site="openacc")])).text
    assert "1 of the 2 recordings is simulated" in report(scored(reference, [few, real])).text


def test_with_no_vehicle_selected_the_page_says_why(reference, report):
    settings = Settings(lanes=[77])
    ((recording, quality),) = load_recordings(as_ngsim(scene()), settings)
    page = report(dataclasses.replace(scored(reference, [recording], settings), quality=quality))
    assert "Of 6 vehicles read, 0 got a score. The rest: not in a studied lane (5)" in page.text
    assert "What did this driver do?" not in page.text


def test_names_with_markup_stay_text(sample, reference, report):
    page = report(scored(reference, [with_markup(first_vehicles(sample[0], 5))]))
    assert MARKUP in page.text
    assert "<img" not in page.markup


def test_parts_with_no_data_behind_them_are_left_out(sample, reference, report):
    page = report(scored(reference, [bare(sample[0])]))
    assert not any(question in page.text for question in ("Who drives how?", "Where on the road?", "How good are"))
    assert {"map", "models", "traffic"}.isdisjoint(page.content["figures"])


def test_one_vehicle_with_no_position_score_label_or_classifier_has_both_pages(sample, reference, report, tmp_path):
    recording = bare(sample[0])
    data = scored(reference, [recording])
    unknown = pl.col("aggressiveness_score", "score_low", "score_high", "aggressive_probability", "style")
    data = dataclasses.replace(
        data,
        recordings=lambda: [without(recording, "position_m")],
        drivers=data.drivers.with_columns(pl.when(False).then(unknown)),
        labels=None,
    )
    page = report(data)
    assert '<meta name="generator" content="fingerprint-dag">' in page.markup
    assert page.content["drivers"]["aggressiveness_score"] == [None]
    write_driver_page(data, data.drivers.row(0, named=True), None, tmp_path / "driver.html")
    assert "paper's rule" not in Page(tmp_path / "driver.html").text


def test_without_a_transformer_the_best_model_is_shown_in_detail(data, report):
    predictions = data.predictions.with_columns(model=pl.lit("logistic"))
    only = {"metrics": data.metrics.filter(model="logistic"), "predictions": predictions}
    page = report(dataclasses.replace(data, early_calls=data.early_calls.clear(), **only))
    assert "Where does the logistic model disagree" in page.text
    assert "early" not in page.content["figures"]


def test_a_recording_with_no_studied_vehicle_is_listed_but_not_offered(data, sample, report):
    recording = sample[0]
    empty = Recording(recording.info.model_copy(update={"name": "empty"}), recording.frames.clear())
    others = changed(recording, pl.lit(False).alias("studied"), name="trucks")
    page = report(dataclasses.replace(data, recordings=lambda: [empty, others, recording]))
    assert "3 recordings" in page.text
    assert [place["traces"] for place in page.content["places"]] == [2]


def test_a_drivers_page_has_all_their_frames_and_the_attributions(data, tmp_path):
    driver = data.drivers.drop_nulls("aggressive_probability").row(-1, named=True)
    verdict = made_up_verdict()
    write_driver_page(data, driver, verdict, tmp_path / "driver.html")
    page = Page(tmp_path / "driver.html")
    assert page.content["drivers"]["vehicle_id"][0] == driver["vehicle_id"]
    assert page.traces()["frame"].to_list() == list(range(driver["first_frame"], driver["last_frame"] + 1))
    assert verdict.sentences[0] in page.text
    (cells,) = page.content["figures"]["attributions"]["data"]
    assert cells["z"][0] == pytest.approx(verdict.attributions[cells["y"][0]].to_list(), abs=1e-3)


def test_a_score_just_under_a_half_stays_under_it(data, report):
    page = report(dataclasses.replace(data, drivers=data.drivers.with_columns(aggressiveness_score=66.4996)))
    assert page.content["drivers"]["aggressiveness_score"][0] == 66.499


def test_the_title_does_not_take_unknown_for_a_sites_name(sample, reference, report):
    few = first_vehicles(sample[0], 2)
    page = report(scored(reference, [changed(few, site="unknown", name="commute"), changed(few, site="us-101")]))
    assert "Driver profiles: us-101, commute" in page.text
