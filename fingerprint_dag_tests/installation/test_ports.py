"""The ports of `fingerprint ui`. A socket of the test's own stands for whatever has the usual one."""

import socket

import pytest

from fingerprint_dag.commands import ui
from fingerprint_dag.errors import FingerprintError
from fingerprint_dag.store.home import Home
from fingerprint_dag.tracking import location
from fingerprint_dag_tests.deployment.stack import free_ports


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path).create()


@pytest.fixture
def usual(monkeypatch):
    """The ports that are tried, the first of them taken as 5000 is by AirPlay on a Mac."""
    ports = free_ports(4)
    for module in (location, ui):
        monkeypatch.setattr(module, "MLFLOW_PORTS", ports)
    monkeypatch.setattr(ui, "DAGSTER_PORTS", [ports[0], ports[3]])
    with socket.create_server((location.HOST, ports[0])):
        yield ports


def test_a_port_that_is_taken_is_passed_over(home, usual):
    assert ui.choose_ports(home, home.settings()) == {"dagster_port": usual[3], "mlflow_port": usual[1]}


@pytest.mark.parametrize("setting", ["dagster_port", "mlflow_port"])
def test_a_port_that_is_set_is_used_or_refused(home, usual, setting):
    assert ui.choose_ports(home, home.settings({setting: usual[2]}))[setting] == usual[2]
    with pytest.raises(FingerprintError, match=f"Port {usual[0]} is in use.*{setting}"):
        ui.choose_ports(home, home.settings({setting: usual[0]}))


def test_a_link_made_before_ui_starts_leads_to_where_it_will_serve(home, usual):
    with socket.create_server((location.HOST, usual[1])):
        linked = location.mlflow_port(home, home.settings())
    assert linked == usual[2] == ui.choose_ports(home, home.settings())["mlflow_port"]


def test_links_follow_a_ui_that_had_to_move(home, usual, capsys):
    with socket.create_server((location.HOST, location.mlflow_port(home, home.settings()))):
        served = ui.choose_ports(home, home.settings())["mlflow_port"]
    assert f"from port {usual[1]} to {usual[2]}" in capsys.readouterr().out
    with socket.create_server((location.HOST, served)):
        assert location.mlflow_port(home, home.settings()) == served == usual[2]
