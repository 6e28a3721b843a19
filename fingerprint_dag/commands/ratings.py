"""What `fingerprint run` prints of a researcher's own ratings."""

from fingerprint_dag.commands.console import say, show_table
from fingerprint_dag.store.results import Results
from fingerprint_dag.study.ratings.evaluation import METRIC_NAMES


def print_ratings(results: Results) -> None:
    if not results.plan.settings.ratings_file or "ratings" not in results.pieces:
        return
    ratings = results.table("ratings")["rating"]
    kinds = (
        f"numbers from {ratings.min()!s} to {ratings.max()!s}"
        if ratings.dtype.is_numeric()
        else ", ".join(f"{count:,} {name}" for name, count in ratings.value_counts().sort("rating").rows())
    )
    say(f"\nYour ratings cover {len(ratings):,} vehicles: {kinds}.")
    for asset in ("ratings", "rating_metrics"):
        if asset in results.pieces:
            for note in filter(None, results.piece(asset).facts["warnings"].values()):
                say(f"  {note}")
    if "rating_agreement" in results.pieces and (agreement := results.table("rating_agreement")).height:
        classes = ["rating"] if agreement["rating"].count() else []
        header = ["measure", *classes, agreement["statistic"][0], "low", "high"]
        rows = agreement.select("measure", *classes, "value", "low", "high").rows()
        show_table("Agreement with your ratings, with 95% intervals", header, rows)
    if "rating_metrics" in results.pieces and (metrics := results.table("rating_metrics").filter(fold="all")).height:
        main, second = METRIC_NAMES[:2] if metrics["accuracy"].count() else METRIC_NAMES[2:]
        rows = metrics.select("model", main, f"{main}_low", f"{main}_high", second).rows()
        show_table("Models of your ratings, on people not trained on", ["model", main, "low", "high", second], rows)
