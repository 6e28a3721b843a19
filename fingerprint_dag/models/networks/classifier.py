"""A trained network at work: verdicts, early calls and attributions."""

from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file

from fingerprint_dag.behaviour.measure import Features, window_rows
from fingerprint_dag.models.classifier import Card, Classifier
from fingerprint_dag.models.dataset import model_inputs
from fingerprint_dag.models.networks.margins import site_offsets
from fingerprint_dag.models.networks.network import FEATURES, Network
from fingerprint_dag.models.networks.training import single_threaded
from fingerprint_dag.schema import FRAME_RATE_HZ, VEHICLE_KEY

WEIGHTS_FILE = "network.safetensors"
SHORTEST_CALL_S = 5


class NetworkClassifier(Classifier):
    batch_rows = 128

    def __init__(self, card: Card, network: Network) -> None:
        super().__init__(card)
        # Probabilities are steep in the margins: in 32 bits, they would move with the other rows of the batch.
        self.network = network.double().eval().requires_grad_(False)

    @classmethod
    def load(cls, card: Card, folder: Path) -> Self:
        assert card.recipe
        network = Network(card.model, card.recipe, card.windows_per_segment)
        network.load_state_dict(load_file(folder / WEIGHTS_FILE))
        return cls(card, network)

    def _save_weights(self, folder: Path) -> None:
        save_file({name: tensor.float() for name, tensor in self.network.state_dict().items()}, folder / WEIGHTS_FILE)

    def predict(
        self, inputs: NDArray[np.float32], segments: pl.DataFrame, windows: int | None = None
    ) -> NDArray[np.float64]:
        with single_threaded():
            return super().predict(inputs, segments, windows)

    def _predict(self, inputs: NDArray[np.float32], segments: pl.DataFrame) -> NDArray:
        with torch.inference_mode():
            return self.network.log_odds(*self._tensors(inputs, segments)).sigmoid().numpy()

    def _tensors(self, inputs: NDArray[np.float32], segments: pl.DataFrame) -> tuple[torch.Tensor, torch.Tensor]:
        scaled = self.network.scale(torch.from_numpy(inputs).double())
        return scaled, torch.from_numpy(site_offsets(segments, self.rule))

    def profile(self, features: Features) -> pl.DataFrame:
        inputs, size = model_inputs(features.moments), self.card.windows_per_segment
        window_s = self.card.sub_window_frames / FRAME_RATE_HZ
        longest_tracks = (
            features.windows.with_row_index("first_window")
            .filter(pl.col("place") == 0)
            .sort("remaining", descending=True, maintain_order=True)
            .unique("vehicle_id", keep="first", maintain_order=True)
        )
        calls = [features.segments.with_columns(windows=pl.lit(size, pl.Int32))]
        early = longest_tracks.filter(pl.col("remaining") < size, pl.col("remaining") * window_s >= SHORTEST_CALL_S)
        calls += early.rename({"remaining": "windows"}).partition_by("windows")
        called = pl.concat(
            part.select("vehicle_id", "first_window", "windows").with_columns(
                probability=self.predict(inputs, part, part["windows"].first())  # type: ignore[arg-type]
            )
            for part in calls
        )
        # Segments overlap, and each second counts once.
        new_windows = pl.min_horizontal(pl.col("first_window").diff(), "windows")
        profiles = (
            called.with_columns(windows=new_windows.over("vehicle_id"))
            .group_by("vehicle_id")
            .agg(aggressive_probability=pl.mean("probability"), seconds_observed=pl.sum("windows") * window_s)
        )
        return (
            longest_tracks.sort("first_window")
            .join(profiles, "vehicle_id", how="left", maintain_order="left")
            .select(
                *VEHICLE_KEY,
                "aggressive_probability",
                pl.col("seconds_observed").fill_null(pl.col("remaining") * window_s),
            )
        )

    def attribute(self, features: Features, segment_rows: NDArray[np.integer] | list[int]) -> NDArray[np.float32]:
        from captum.attr import IntegratedGradients

        segments = features.segments[segment_rows]
        inputs = model_inputs(features.moments)[window_rows(segments, self.card.windows_per_segment)]
        if not segments.height:
            return inputs
        scaled, offsets = self._tensors(inputs, segments)
        typical = scaled.clone()  # the centre of the training data, with the same nulls
        typical[..., :FEATURES] = 0
        with single_threaded():
            shares = IntegratedGradients(self.network.log_odds).attribute(
                scaled, typical, additional_forward_args=offsets, internal_batch_size=max(len(scaled), self.batch_rows)
            )
        return shares[..., :FEATURES].float().numpy()
