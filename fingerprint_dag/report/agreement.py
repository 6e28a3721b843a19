"""How well the models agree with the paper's rule, and what the network's verdict on one vehicle rests on."""

from typing import Any

import numpy as np
import polars as pl

from fingerprint_dag.drivers.verdict import Verdict
from fingerprint_dag.models.metrics import CALIBRATION_BINS, CLASSES, confusion_matrix
from fingerprint_dag.models.names import PAPER_RESULTS
from fingerprint_dag.report.blocks import Block, Table, present, shown
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.plotting import (
    BLUE,
    DIVERGING,
    GREY,
    SEQUENTIAL,
    axis,
    colour_bar,
    figure,
    marker,
    plain,
    rows_axis,
)
from fingerprint_dag.wording import counted

PAPERS_MODEL = "transformer"
MEASURES = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1"}
FEWEST_OF_A_LABEL = 0.02


def agreement_blocks(data: ReportData) -> list[Block]:
    """Details are of the transformer, or of the best model where no transformer was trained."""
    if data.metrics is None or data.metrics.is_empty():
        return []
    pooled = data.metrics.filter(fold="all")
    best = pooled.sort("f1", descending=True, nulls_last=True, maintain_order=True).row(0, named=True)
    main = next((row for row in pooled.iter_rows(named=True) if row["model"] == PAPERS_MODEL), best)
    return present(
        _comparison(data.metrics, pooled, best),
        _comparison_table(pooled),
        _confusion(main),
        _calibration(data.predictions, main),
        _early_calls(data.early_calls),
        _cross_site(data.cross_site),
    )


def _comparison(metrics: pl.DataFrame, pooled: pl.DataFrame, best: dict[str, Any]) -> Block:
    folds = metrics.filter(pl.col("fold") != "all")
    papers = pl.Series([model for model in pooled["model"] if model in PAPER_RESULTS])
    series = [
        ("ours", pooled["model"], pooled["f1"], marker(0, size=11)),
        ("one fold", folds["model"], folds["f1"], {"color": BLUE, "symbol": "line-ns-open", "size": 16}),
        ("the paper", papers, pl.Series([PAPER_RESULTS[model]["f1"] for model in papers]), marker(1, size=10)),
    ]
    dots = [
        {"type": "scatter", "mode": "markers", "name": name, "x": list(f1), "y": list(models), "marker": look}
        | {"hovertemplate": "%{y}: %{x:.3f}"}
        for name, models, f1, look in series
        if len(models)
    ]
    reading = (
        f"The {best['model']} model agrees best with the rule, at an F1 of {best['f1']:.3f} over "
        f"{counted(best['segments'], 'segment')}. Every segment was called by a model that had not seen its vehicle."
    )
    plot = figure(dots, axis("Macro F1 (0 to 1)"), rows_axis() | {"showgrid": True})
    return Block("models", "How do the models compare with the paper's?", reading, plot)


def _comparison_table(pooled: pl.DataFrame) -> Block:
    rows = []
    for ours in pooled.iter_rows(named=True):
        rows.append([ours["model"], *(shown(ours[name], ".3f") for name in MEASURES)])
        if paper := PAPER_RESULTS.get(ours["model"]):
            rows.append([f"{ours['model']}, in the paper", *(shown(paper[name], ".2f") for name in MEASURES)])
    reading = (
        "The paper's figures are from its own NGSIM data, with no split by vehicle described, so they are a landmark "
        "and not a like-for-like test. Its forest sees single sub-windows, and it has no boosting. Ours are "
        "macro averages."
    )
    table = Table(["Model", *MEASURES.values()], rows, numeric=(1, 2, 3, 4), stacks=True)
    return Block("model-table", "What are the exact figures?", reading, table=table)


def _confusion(metrics: dict[str, Any]) -> Block:
    counts = confusion_matrix(metrics)
    cells = {
        "type": "heatmap",
        "x": CLASSES,
        "y": CLASSES,
        "z": counts.tolist(),
        "zmin": 0,
        "zmax": int(counts.max()),
        "colorscale": SEQUENTIAL,
        "showscale": False,
        "texttemplate": "%{z:,}",
        "textfont": {"size": 18},
        "xgap": 3,
        "ygap": 3,
        "hovertemplate": "rule: %{y}, model: %{x}<extra></extra>",
    }
    reading = (
        f"Of {counted(counts.sum(), 'segment')}, it misses {counts[1, 0]:,} that the rule calls aggressive, and flags "
        f"{counts[0, 1]:,} that the rule calls normal."
    )
    x = axis("The model's call (segments)", showgrid=False, ticks="", showline=False)
    plot = figure([cells], x, rows_axis() | axis("The rule's label"))
    return Block("confusion", f"Where does the {metrics['model']} model disagree with the rule?", reading, plot)


def _calibration(predictions: pl.DataFrame | None, metrics: dict[str, Any]) -> Block | None:
    if predictions is None or predictions.is_empty():
        return None
    probability = pl.col("probability").cast(pl.Float64)
    bins = (
        predictions.filter(model=metrics["model"])
        .group_by(bin=(probability * CALIBRATION_BINS).floor().clip(0, CALIBRATION_BINS - 1))
        .agg(probability.mean().round(4), pl.col("aggressive").mean().round(4), pl.len())
        .sort("bin")
    )
    perfect = {"type": "scatter", "mode": "lines", "name": "perfect", "x": [0, 1], "y": [0, 1], "hoverinfo": "skip"}
    observed = {
        "type": "scatter",
        "mode": "lines+markers",
        "name": f"{plain(metrics['model'])}<br>(larger dots: more segments)",
        "x": bins["probability"].to_list(),
        "y": bins["aggressive"].to_list(),
        "text": bins["len"].to_list(),
        "line": {"width": 1},
        "marker": marker(0, size=(5 + 15 * (bins["len"] / bins["len"].max()).sqrt()).round(1).to_list(), opacity=1),
        "hovertemplate": "%{y:.2f} of %{text:,} segments<extra></extra>",
    }
    reading = (
        "On the diagonal, a probability means what it says. Larger dots hold more segments; small ones stray by "
        f"chance. The expected calibration error is {metrics['calibration_error']:.3f}."
    )
    x, y = (axis(title, range=[-0.05, 1.05]) for title in ("Probability given (0 to 1)", "Share aggressive (0 to 1)"))
    plot = figure([perfect | {"line": {"color": GREY, "dash": "dot", "width": 1}}, observed], x, y)
    return Block("calibration", "Can its probabilities be taken at face value?", reading, plot)


def _early_calls(calls: pl.DataFrame | None) -> Block | None:
    if calls is None or calls.is_empty() or calls["seconds"].n_unique() < 2:
        return None
    models = sorted(calls["model"].unique(), key=lambda model: (model != PAPERS_MODEL, model))
    lines = [
        {
            "type": "scatter",
            "mode": "lines+markers",
            "name": model,
            "x": calls.filter(model=model)["seconds"].to_list(),
            "y": calls.filter(model=model)["f1"].to_list(),
            "marker": marker(number, size=8),
            "hovertemplate": "%{y:.3f} after %{x} s",
        }
        for number, model in enumerate(models)
    ]
    first, *_, last = calls.filter(model=models[0]).sort("seconds").to_dicts()
    reading = (
        f"From the first {first['seconds']:g} s the {models[0]} reaches an F1 of {first['f1']:.2f}, and from all "
        f"{last['seconds']:g} s, {last['f1']:.2f}. The label always belongs to the whole segment."
    )
    plot = figure(lines, axis("Time seen (s)", rangemode="tozero"), axis("Macro F1 (0 to 1)"))
    return Block("early", "How early can a segment be called?", reading, plot)


def _cross_site(tests: pl.DataFrame | None) -> Block | None:
    if tests is None or tests.is_empty():
        return None
    one_sided = ~tests["always_normal_accuracy"].is_between(FEWEST_OF_A_LABEL, 1 - FEWEST_OF_A_LABEL)
    marked = pl.when(one_sided).then(pl.col("test_site") + " *").otherwise("test_site")
    figures = tests.select("train_site", marked, "f1", "accuracy", "always_normal_accuracy")
    rows = [
        (trained, tested, *(shown(value, ".3f") for value in values)) for trained, tested, *values in figures.rows()
    ]
    reading = (
        "The model is trained on one site and tested on another, with the first site's thresholds. The last "
        "column is the accuracy of calling everything normal."
    )
    if one_sided.any():
        reading += " Where those thresholds give nearly every segment one label (*), a row says little about the model."
    table = Table(["Trained on", "Tested on", "F1", "Accuracy", "All normal"], rows, numeric=(2, 3, 4), stacks=True)
    return Block("cross-site", "Does it carry over to another site?", reading, table=table)


def attribution_block(verdict: Verdict, sub_window_s: float) -> Block:
    title, reading = "What does the network's verdict rest on?", " ".join(verdict.sentences)
    if verdict.attributions.is_empty():
        return Block("attributions", title, reading, wide=True)
    features = verdict.attributions.drop("sub_window")
    shares = features.to_numpy().astype(float).T
    order = np.argsort(-np.abs(shares).sum(axis=1), kind="stable")
    cells = {
        "type": "heatmap",
        "x": ((verdict.attributions["sub_window"] + 0.5) * sub_window_s).to_list(),
        "y": [features.columns[feature] for feature in order],
        "z": shares[order].round(3).tolist(),
        "zmid": 0,
        "colorscale": DIVERGING,
        "colorbar": colour_bar("Added to the log odds"),
        "xgap": 1,
        "ygap": 1,
        "hovertemplate": "%{y}: %{z:+.2f}<extra></extra>",
    }
    x = axis("Time into<br>the segment (s)", showgrid=False)
    plot = figure([cells], x, rows_axis(), max(240, 96 + 19 * len(order)))
    return Block("attributions", title, f"{reading} Orange points to aggressive, and blue to normal.", plot, wide=True)
