"""A trained network at work: verdicts, early calls and attributions."""

from copy import deepcopy
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save

from fingerprint_dag.behaviour.measure import Features, window_rows
from fingerprint_dag.extensions import required
from fingerprint_dag.models.classifier import Card, Classifier
from fingerprint_dag.models.names import own_model
from fingerprint_dag.models.networks.examples import site_offsets
from fingerprint_dag.models.networks.network import ENCODERS, MarginNetwork, Network
from fingerprint_dag.models.networks.recipe import Recipe
from fingerprint_dag.models.networks.repeatability import seeded, single_threaded
from fingerprint_dag.schema import FRAME_RATE_HZ, VEHICLE_KEY

WEIGHTS_FILE = "network.safetensors"
SHORTEST_CALL_S = 5
QUADRATURE_POINTS = 50
SURE_LOG_ODDS = 14  # beyond it, the rounding of 32 bits moves a probability by less than 1e-9


def new_network(card: Card, seed: int) -> Network:
    """An untrained network of the card's kind and size."""
    assert card.recipe
    kind, encoder = Network if card.recipe.paper else MarginNetwork, ENCODERS.get(card.model)
    with seeded(seed):
        return kind(
            encoder or partial(_own_encoder, card.model), card.recipe, card.windows_per_segment, len(card.features)
        )


def _own_encoder(name: str, recipe: Recipe, windows: int) -> torch.nn.Module:
    own = own_model(name)
    assert own
    encoder = required(own)(recipe.network_width).eval()
    for given in (torch.zeros(2, length, recipe.network_width) for length in (windows, 1)):
        found = encoder(given)
        if (shape := list(found.shape) if torch.is_tensor(found) else type(found).__name__) != list(given.shape):
            raise ValueError(f"its module must keep the shape {list(given.shape)}, and gives {shape}")
    return encoder


class NetworkClassifier(Classifier):
    batch_rows = 128

    def __init__(self, card: Card, network: Network) -> None:
        super().__init__(card)
        self.network = network.eval().requires_grad_(False)

    @classmethod
    def load(cls, card: Card, folder: Path) -> Self:
        network, weights = new_network(card, 0), load_file(folder / WEIGHTS_FILE)
        # Format 1 kept unused buffers under the paper's recipe.
        network.load_state_dict({name: weights[name] for name in network.state_dict()})
        return cls(card, network)

    def _save_weights(self, folder: Path) -> None:
        weights = {name: tensor.contiguous().clone() for name, tensor in self.network.state_dict().items()}
        (folder / WEIGHTS_FILE).write_bytes(save(weights))  # save_file would leave it readable by its owner alone

    def predict(
        self, inputs: NDArray[np.float32], segments: pl.DataFrame, windows: int | None = None
    ) -> NDArray[np.float64]:
        with single_threaded():
            return super().predict(inputs, segments, windows)

    @torch.no_grad()
    def _predict(self, inputs: NDArray[np.float32], segments: pl.DataFrame) -> NDArray:
        features, offsets = torch.from_numpy(inputs), torch.from_numpy(site_offsets(segments, self.rule))
        log_odds = self.network.log_odds(self.network.scale(features), offsets).double()
        # Probabilities are steep in the margins: in 32 bits, the unsure ones would move with the rest of the batch.
        if self.card.model in ENCODERS and (unsure := log_odds.abs() < SURE_LOG_ODDS).any():
            log_odds[unsure] = self._precise.log_odds(self._precise.scale(features[unsure].double()), offsets[unsure])
        return log_odds.sigmoid().numpy()

    @cached_property
    def _precise(self) -> Network:
        return deepcopy(self.network).double()

    def profile(self, features: Features) -> pl.DataFrame:
        inputs, size = self.inputs(features), self.card.windows_per_segment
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
        """Integrated gradients of the log odds, by Gauss-Legendre quadrature."""
        segments = features.segments[segment_rows]
        inputs = self.inputs(features)[window_rows(segments, self.card.windows_per_segment)]
        if not segments.height:
            return inputs
        scaled = self.network.scale(torch.from_numpy(inputs))
        offsets = torch.from_numpy(site_offsets(segments, self.rule))
        typical = scaled.clone()  # the centre of the training data, with the same nulls
        typical[..., : self.network.features] = 0
        nodes, weights = np.polynomial.legendre.leggauss(QUADRATURE_POINTS)
        slope = torch.zeros_like(scaled)
        with single_threaded():
            for node, weight in zip(nodes, weights, strict=True):
                point = typical.lerp(scaled, (node + 1) / 2).requires_grad_()
                slope += weight / 2 * torch.autograd.grad(self.network.log_odds(point, offsets).sum(), point)[0]
        return (slope * (scaled - typical))[..., : self.network.features].float().numpy()
