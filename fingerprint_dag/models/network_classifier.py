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
from fingerprint_dag.models.networks import FEATURES, Network
from fingerprint_dag.models.training import single_threaded
from fingerprint_dag.schema import FRAME_RATE_HZ, VEHICLE_KEY

WEIGHTS_FILE = "network.safetensors"
SHORTEST_CALL_S = 5


class NetworkClassifier(Classifier):
    batch_rows = 256

    def __init__(self, card: Card, network: Network) -> None:
        super().__init__(card)
        self.network = network.cpu().eval().requires_grad_(False)

    @classmethod
    def load(cls, card: Card, folder: Path) -> Self:
        assert card.recipe
        network = Network(card.model, card.recipe, card.windows_per_segment)
        network.load_state_dict(load_file(folder / WEIGHTS_FILE))
        return cls(card, network)

    def _save_weights(self, folder: Path) -> None:
        save_file(self.network.state_dict(), folder / WEIGHTS_FILE)

    def _predict(self, inputs: NDArray[np.float32], segments: pl.DataFrame) -> NDArray:
        with single_threaded(), torch.inference_mode():
            return self.network.log_odds(self.network.scale(torch.from_numpy(inputs))).double().sigmoid().numpy()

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

        members = window_rows(features.segments[segment_rows], self.card.windows_per_segment)
        scaled = self.network.scale(torch.from_numpy(model_inputs(features.moments)[members]))
        with single_threaded():
            shares = IntegratedGradients(self.network.log_odds).attribute(scaled, n_steps=32)
        return shares.unflatten(2, (-1, FEATURES)).sum(2).float().numpy()
