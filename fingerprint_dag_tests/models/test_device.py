"""The failures of a CUDA device, imitated."""

from contextlib import nullcontext

import pytest
import torch

from fingerprint_dag.errors import UsageError
from fingerprint_dag.models.device import device_for
from fingerprint_dag.models.evaluation import train_model
from fingerprint_dag.models.folds import everything
from fingerprint_dag.models.loading import fit_models
from fingerprint_dag.models.networks import fitting
from fingerprint_dag_tests.models.traffic import changed, silent

AUTO = changed(train_steps=2, network_width=8, feed_forward_width=8, device="auto")
FAILURES = [
    RuntimeError("CUDA error: no kernel image is available\nSearch for it."),
    torch.OutOfMemoryError("CUDA out of memory"),
    torch.cuda.DeferredCudaCallError("CUDA call failed lazily at initialization"),
]


@pytest.fixture
def failing_card(monkeypatch):
    """Makes a card that fails in the probe, or else only once a network is moved to it."""

    def install(error, in_probe):
        ones, to = torch.ones, torch.nn.Module.to

        def probed(*size, device=None, **options):
            if device == "cuda" and in_probe:
                raise error
            return ones(*size, **options)

        def moved(module, device):
            if device == "cuda":
                raise error
            return to(module, device)

        monkeypatch.setattr(torch, "ones", probed)
        monkeypatch.setattr(torch.nn.Module, "to", moved)
        monkeypatch.setattr(fitting, "own_stream", nullcontext)

    return install


@pytest.mark.parametrize("in_probe", [True, False])
@pytest.mark.parametrize("error", FAILURES)
def test_a_failing_card_gives_way_to_the_cpu_with_the_reason_unless_it_was_demanded(
    dataset, failing_card, caplog, error, in_probe
):
    failing_card(error, in_probe)
    cause, splits = str(error).splitlines()[0], [everything(dataset, AUTO)]
    assert device_for("lstm", AUTO) == ("cpu" if in_probe else "cuda")
    (model,) = fit_models("lstm", dataset, splits, AUTO, silent)
    assert model.card.device == "cpu"
    assert cause in model.card.device_note
    assert cause in caplog.text
    with pytest.raises(UsageError, match=f"device is cuda.*{cause}"):
        fit_models("lstm", dataset, splits, changed(AUTO, device="cuda"), silent)


def test_after_a_failure_the_results_are_those_of_the_cpu(dataset, failing_card):
    expected = train_model("lstm", dataset, changed(AUTO, device="cpu"), silent)
    failing_card(FAILURES[1], in_probe=False)
    found = train_model("lstm", dataset, AUTO, silent)
    assert found.predictions.equals(expected.predictions)
    assert found.curves.equals(expected.curves)


def test_having_no_gpu_is_not_remarked_on(dataset, failing_card, caplog):
    failing_card(RuntimeError("Found no NVIDIA driver on your system."), in_probe=True)
    (model,) = fit_models("lstm", dataset, [everything(dataset, AUTO)], AUTO, silent)
    assert (model.card.device, model.card.device_note, caplog.text) == ("cpu", None, "")
