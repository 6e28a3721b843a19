import pytest

from fingerprint_dag.errors import UsageError
from fingerprint_dag.report.motion import driver_figure
from fingerprint_dag_tests.report.pages import SETTINGS, bare, with_a_near_touch


def test_a_notebooks_figure_marks_each_event_at_its_peak_on_its_own_measure(data, sample):
    vehicle = data.events.filter(kind="tailgating", forced=False)["vehicle_id"][0]
    events = data.events.filter(kind="tailgating", forced=False, vehicle_id=vehicle)
    figure = driver_figure(sample[0], vehicle, SETTINGS)
    traces = {trace.name: trace for trace in figure.data}
    assert traces["tailgating"].yaxis == traces["Time gap"].yaxis
    assert list(traces["tailgating"].y) == pytest.approx(events["peak"].to_list())
    line = dict(zip(traces["Time gap"].x, traces["Time gap"].y, strict=True))
    assert [line[time] for time in traces["tailgating"].x] == pytest.approx(events["peak"].to_list())
    assert sorted(s.name for s in figure.layout.shapes if s.showlegend) == ["event threshold", "while an event lasts"]
    assert figure.layout.title.text.startswith(f"Vehicle {vehicle}, ")
    assert figure.layout.title.text.endswith("(simulated data)")


def test_a_notebooks_figure_draws_a_time_gap_near_zero_at_the_foot_of_its_axis(sample):
    vehicle, recording = with_a_near_touch(sample[0])
    traces = {trace.name: trace for trace in driver_figure(recording, vehicle, SETTINGS).data}
    assert min(filter(None, traces["Time gap"].y)) == pytest.approx(0.1)


def test_a_notebooks_figure_has_no_panel_for_what_is_unknown(sample):
    recording = bare(sample[0])
    names = {trace.name for trace in driver_figure(recording, recording.frames["vehicle_id"][0], SETTINGS).data}
    assert names.isdisjoint({"Time gap", "Lane"})


def test_a_notebooks_figure_refuses_an_unknown_vehicle(sample):
    with pytest.raises(UsageError, match="No selected vehicle has the id 'nobody'"):
        driver_figure(sample[0], "nobody", SETTINGS)
