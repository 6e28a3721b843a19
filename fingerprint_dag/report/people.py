"""Is a person the same on every trip, can they be told from the others, and which trips do not look like them?"""

import polars as pl

from fingerprint_dag.drivers.reference.scores import SCORE
from fingerprint_dag.report.blocks import UNKNOWN, Block, Link, Table, interval_note, present, shown, shown_interval
from fingerprint_dag.report.data import ReportData
from fingerprint_dag.report.plotting import (
    BLUE,
    GREY,
    SEQUENTIAL,
    PlotlyTrace,
    axis,
    colour_bar,
    figure,
    marker,
    plain,
    rows_axis,
    rows_height,
    with_intervals,
)

MOST_PEOPLE = 30
VERIFICATION = {"auc": "AUC of a name's check", "equal_error_rate": "Equal error rate"}
MOST_DOTS = 1500
MOST_WITH_NUMBERS = 10  # people in the confusion matrix, beyond which its cells are too small for text
MOST_TRIPS = 20


def people_blocks(data: ReportData) -> list[Block]:
    return present(_trips(data), _accuracy(data.identification), _confusion(data.identification_confusion))


def _trips(data: ReportData) -> Block | None:
    if data.people is None or (repeated := data.people.filter(pl.col("scored_trips") > 1)).is_empty():
        return None
    people = repeated.sort("scored_trips", descending=True, maintain_order=True).head(MOST_PEOPLE)
    people = people.sort(SCORE, descending=True, maintain_order=True)
    names = [plain(name, 16) for name in people["driver"]]
    trips = data.drivers.select("driver", SCORE).with_row_index("row").drop_nulls()
    trips = trips.join(people.select("driver").with_row_index("place"), on="driver", maintain_order="left")
    stride = -(-trips.height // MOST_DOTS)
    trips = trips.filter(pl.int_range(pl.len()).over("driver") % stride == 0)
    # A person's trips lie just under their pooled score, where its bar does not hide them.
    dots: PlotlyTrace = {
        "type": "scatter",
        "mode": "markers",
        "name": "one trip",
        "hovertemplate": "%{text}<extra></extra>",
    }
    dots |= {"x": trips[SCORE].round(1).to_list(), "y": (trips["place"] + 0.15).to_list()}
    pooled = {
        "name": f"all trips, with<br>{data.reference.interval:.0%} interval",
        "y": [place - 0.2 for place in range(people.height)],
        "marker": marker(1, size=10),
        "hovertemplate": "%{x:.0f} over all trips<extra></extra>",
    }
    traces = [
        dots | {"customdata": trips["row"].to_list(), "marker": {"color": BLUE, "size": 7, "opacity": 0.7}},
        with_intervals(pooled, "x", people[SCORE], people["score_low"], people["score_high"]),
    ]
    reading = "Each row is a person with several scored trips. Choose a trip to follow it in every view."
    if repeated.height > people.height:
        reading += f" These are the {people.height} of {repeated.height:,} who have the most."
    if stride > 1:
        reading += f" One trip in {stride} is drawn."
    spread = repeated.select(pl.median("score_spread")).item()
    finding = (
        f"{repeated.height:,} {'person has' if repeated.height == 1 else 'people have'} several scored trips. A "
        f"person's score typically varies by {spread:.0f} points (SD) between them."
    )
    y = {"tickvals": list(range(len(names))), "ticktext": names, "range": [len(names) - 0.5, -0.5], "ticks": ""}
    x = axis("Score (0 to 100)", range=[-2, 102])
    plot = figure(traces, x, y | {"showline": False, "fixedrange": True}, 130 + rows_height(names, 34))
    return Block("trips", "How do a person's trips compare?", reading, plot, wide=True, finding=finding)


def _accuracy(tests: pl.DataFrame | None) -> Block | None:
    if tests is None or tests.is_empty():
        return None
    line = {"type": "scatter", "x": tests["seconds"].to_list(), "hovertemplate": "%{y:.2~p} from %{x} s"}
    ours = line | {"name": "fingerprint, with 95% interval", "mode": "lines+markers", "marker": marker(0, size=8)}
    context = {"name": "context alone", "mode": "lines+markers", "marker": marker(1, size=8)}
    chance = {"name": "chance", "mode": "lines+markers", "line": {"color": GREY, "dash": "dot"}}
    traces = [
        with_intervals(ours, "y", tests["accuracy"], tests["low"], tests["high"]),
        line | context | {"y": tests["context_accuracy"].to_list()},
        line | chance | {"y": tests["chance"].to_list()},
    ]
    reading = (
        "Each day in turn is held out (with few days, each trip), and its driver is named from the rest. Context "
        "alone is the speed and the leader's motion. A fingerprint may also recognise the car or its sensors."
    )
    if (fewest := tests.sort("trips").row(0, named=True))["trips"] < max(tests["trips"]):
        reading += f" The point at {fewest['seconds']} s rests on {fewest['trips']} of {max(tests['trips']):,} trips."
    # Longer stretches come from fewer trips, so the sentence speaks of the longest that still has most.
    best = tests.filter(2 * pl.col("trips") > pl.max("trips")).sort("seconds").row(-1, named=True)
    finding = (
        f"From {best['seconds']} s of a held-out trip, the fingerprint names the right person "
        f"{_percent(best['accuracy'])} of the time ({interval_note(best['low'], best['high'], '.0%')}; "
        f"chance is {_percent(best['chance'])})."
    )
    y = axis("Named correctly (%)", range=[0, 1.03], tickformat=".0%")
    plot = figure(traces, axis("Driving seen (s)", rangemode="tozero"), y, 400)
    rows = [
        (
            f"{row['seconds']} s",
            _percent(row["accuracy"]),
            shown_interval(row["low"], row["high"], ".0%"),
            *(_percent(row[name]) for name in ("context_accuracy", "chance")),
            shown(row["trips"]),
            *(shown(row[name], ".2f") for name in VERIFICATION),
        )
        for row in tests.iter_rows(named=True)
    ]
    head = ["Seen", "Correct", "95% interval", "Context alone", "Chance", "Trips", *VERIFICATION.values()]
    table = Table(head, rows, numeric=range(1, len(head)), stacks=True)
    return Block("identification", "How soon is a person recognised?", reading, plot, table, finding=finding)


def _percent(share: float | None) -> str:
    """Among thousands of people, chance is far below 1%, and still no 0%."""
    return f"{100 * share:.1g}%" if share and share < 0.01 else shown(share, ".0%")


def _confusion(confusion: pl.DataFrame | None) -> Block | None:
    if confusion is None or confusion.is_empty():
        return None
    mistakes = confusion.filter(pl.col("driver") != pl.col("named_as"), pl.col("share") > 0)
    mistakes = mistakes.sort("share", descending=True, maintain_order=True)
    # Those in the commonest mistakes come first, where there is no room for all.
    everyone = dict.fromkeys(name for pair in (*mistakes.rows(), *confusion.rows()) for name in pair[:2])
    names = sorted(list(everyone)[:MOST_PEOPLE])
    held_out, few = set(confusion["driver"]), len(names) <= MOST_WITH_NUMBERS
    shares = {(driver, named): share for driver, named, share in confusion["driver", "named_as", "share"].rows()}
    # Columns are too narrow for names, so they take the rows' numbers.
    labels = [plain(f"{number}. {name}", 16) for number, name in enumerate(names, 1) if name in held_out]
    cells = {
        "type": "heatmap",
        "x": list(range(1, len(names) + 1)),
        "y": labels,
        "text": [list(map(plain, names))] * len(labels),
        "z": [[round(100 * shares.get((row, name), 0)) for name in names] for row in names if row in held_out],
        "zmin": 0,
        "zmax": 100,
        "colorscale": SEQUENTIAL,
        "colorbar": colour_bar("Share of stretches (%)"),
        "showscale": not few,
        "texttemplate": "%{z}" if few else "",
        "xgap": 1,
        "ygap": 1,
        "hovertemplate": "%{y} is named %{text} in %{z}%<extra></extra>",
    }
    reading = f"Each row holds one person's held-out stretches of {confusion['seconds'][0]} s, in percent."
    for worst in mistakes.head(1).iter_rows(named=True):
        reading += f" The commonest mistake is {worst['driver']} for {worst['named_as']}, in {worst['share']:.0%}."
    if len(everyone) > len(names):
        reading += f" These are the {len(names)} of {len(everyone):,} people in the commonest mistakes."
    x = axis("Named as (the row's number)", showgrid=False, ticks="", showline=False, dtick=1 if few else 5)
    plot = figure([cells], x, rows_axis() | axis("Driven by"), max(400, 90 + rows_height(labels, 16)))
    rows = [(row, name, shown(shares[row, name], ".0%")) for row in names for name in names if shares.get((row, name))]
    return Block(
        "mistaken",
        "Who is mistaken for whom?",
        reading,
        plot,
        Table(["Driven by", "Named as", "Share"], rows, (2,)),
    )


def doubtful_blocks(checks: pl.DataFrame | None, false_alarm_rate: float) -> list[Block]:
    """From the `trip_checks` table."""
    if checks is None or not (checked := checks["doubtful"].count()):
        return []
    doubtful = checks.filter("doubtful").sort("claimed_probability", maintain_order=True)
    finding = (
        f"{doubtful.height:,} of {checked:,} trips {'is' if doubtful.height == 1 else 'are'} flagged as unlike the "
        f"driver named. If every name were right, about {false_alarm_rate * checked:,.0f} would be."
    )
    reading = (
        "Each trip is compared with its driver's other days, or other trips where there is one day. A flag is a reason "
        "to look, and no proof: another car, logger or kind of road can raise it too."
    )
    if doubtful.height > MOST_TRIPS:
        reading += f" These are the {MOST_TRIPS} least likely; `fingerprint export trip_checks` has all."
    rows = [
        (
            Link(row["vehicle_id"], row["site"], row["recording"], row["vehicle_id"]),
            row["claimed_driver"],
            shown(row["claimed_probability"], ".0%"),
            UNKNOWN if row["best_match"] == row["claimed_driver"] else row["best_match"],
            shown(row["seconds"]),
        )
        for row in doubtful.head(MOST_TRIPS).iter_rows(named=True)
    ]
    head = ["Trip", "Named driver", "Probability that it was they", "More like", "Driving (s)"]
    table = Table(head, rows, numeric=(2, 4), stacks=True) if rows else None
    return [Block("doubtful", "Which trips may be someone else's?", reading, table=table, wide=True, finding=finding)]
