"""For each card of the report, its numbers worked out again from the public tables, in plain lines."""

import html
import re
from collections import Counter

import numpy as np
import polars as pl
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from fingerprint_dag.drivers.explain import explain_person, explain_score
from fingerprint_dag.drivers.observation.events import EVENT_KINDS
from fingerprint_dag.drivers.observation.observe import mark_frames
from fingerprint_dag.drivers.reference.traits import TRAITS
from fingerprint_dag.drivers.similar import similar_drivers, with_fingerprints
from fingerprint_dag.models.names import PAPER_RESULTS
from fingerprint_dag.report.comparisons import LABELS
from fingerprint_dag.report.provenance import FAULTS
from fingerprint_dag.schema import VEHICLE_KEY
from fingerprint_dag.study.comparison.compare import compare

SCORE = "aggressiveness_score"
NUMBER = re.compile(r"(?<![\w.])([+−-]?\d+(?:,\d{3})*)(\.\d+)?(%?)")
TRAIT_OF = {trait.label: trait.name for trait in TRAITS}


def says(text, *values):
    """The text holds these names, and else just these numbers, in order and rightly rounded. None stands for none."""
    text = text if isinstance(text, str) else " | ".join(text)
    for name in sorted((value for value in values if isinstance(value, str)), key=len, reverse=True):
        text, found = re.subn(rf"(?<![\w.,]){re.escape(name)}(?!\w|[.,]\d)", "", text, count=1)
        assert found, (name, text)
    expected, printed = [value for value in values if not isinstance(value, str | None)], NUMBER.findall(text)
    assert len(printed) == len(expected), (text, expected)
    for (whole, decimals, percent), value in zip(printed, expected, strict=True):
        number = float(whole.replace("−", "-").replace(",", "") + decimals)
        assert abs(number - value * (100 if percent else 1)) <= 0.5 / 10 ** len(decimals[1:]) + 1e-3, (text, value)


def rows_say(rows, expected):
    for row, values in zip(rows, expected, strict=True):
        says(row, *values)


def draws(drawn, expected, within=1.1e-3):
    np.testing.assert_allclose(np.array(drawn, float), np.array(list(expected), float), rtol=0, atol=within)


def draws_intervals(trace, along, table, *columns):
    """The columns are the value and its two ends."""
    middle, bars = np.array(trace[along], float), trace[f"error_{along}"]
    ends = middle - np.array(bars["arrayminus"], float), middle + np.array(bars["array"], float)
    for drawn, column in zip((middle, *ends), columns, strict=True):
        draws(drawn, table[column])


def unwrapped(label):
    return html.unescape(label.replace("<br>", " "))


def squeezed(label):
    """A long word is broken across lines."""
    return unwrapped(label).replace(" ", "")


def place(row):
    return row["recording"] if row["site"] == "unknown" else f"{row['site']} {row['recording']}"


def other_name(row):
    """A trip's recording, unless that is the trip's own name."""
    return None if row["vehicle_id"] == row["recording"] else place(row)


class Oracle:
    """A method for each card. `driver` is the chosen one's row."""

    def __init__(self, data, driver):
        self.data, self.chosen = data, driver
        self.key = {name: driver[name] for name in VEHICLE_KEY}
        self.scored = data.drivers.drop_nulls(SCORE)
        self.level = data.reference.interval
        recording = next(one for one in data.recordings() if driver["recording"] in [i.name for i in one.info.members])
        self.logs = recording.info.own_sensors
        self.name = "Trip" if self.logs else "Vehicle"
        self.frames = recording.info.keyed(mark_frames(recording, data.settings)).filter(recording=driver["recording"])

    def total(self, measure):
        """Over the recordings."""
        return self.data.quality.drop_nulls("recording").filter(measure=measure)["value"].sum()

    def header(self, card):
        drivers, recordings = self.data.drivers, sum(len(one.info.members) for one in self.data.recordings())
        people = drivers["driver"].drop_nulls().n_unique() or None
        recordings = None if self.logs else recordings
        says(card.facts, drivers.height, people, drivers["distance_km"].sum(), self.data.events.height, recordings)

    def recordings(self, card):
        groups = self.data.drivers.partition_by("site", "recording", as_dict=True)
        files = self.data.quality["file"].drop_nulls().unique(maintain_order=True).str.split("/").list.last()
        files = [*files[:4], len(files) - 4] if len(files) > 4 else files
        says(card.reading, len(groups), None if self.logs else self.data.drivers["site"].n_unique(), *files)
        for row, (key, own) in zip(card.rows, groups.items(), strict=True):
            minutes = (own["last_frame"].max() - own["first_frame"].min() + 1) / 600
            says(
                row,
                *(name for name in key if name != "unknown"),
                own.height,
                minutes,
                np.average(own["mean_speed_mps"], weights=own["duration_s"]),
            )

    def vehicles(self, card):
        lost = self.data.quality.filter(pl.col("measure").str.starts_with("vehicles_left_out_"))
        lost = sorted(lost.group_by("measure").agg(pl.sum("value"))["value"], reverse=True)
        unscored = [count for _, count in Counter(self.data.drivers["unscored_reason"].drop_nulls()).most_common()]
        profiled, scored = self.data.drivers.height, self.scored.height
        counts = [profiled + sum(lost), *(-n for n in lost), profiled, *(-n for n in unscored), scored]
        says([count for _, count in card.rows], *counts)
        assert profiled - sum(unscored) == scored
        if lost or unscored:
            reasons = re.findall(r"\(([\d,]+)\)", card.finding)
            says([card.finding.partition("The rest")[0], *reasons], counts[0], scored, *sorted(lost + unscored)[::-1])

    def rows(self, card):
        quality, fastest = self.data.quality, next(iter(self.data.recordings())).info.max_speed_mps
        read, kept = quality.drop_nulls("file").filter(measure="rows_read")["value"].sum(), self.total("rows_kept")
        dropped = quality.filter(pl.col("measure").str.starts_with("dropped_"))
        steps = [-n for n in dropped.group_by("measure", maintain_order=True).agg(pl.sum("value"))["value"] if n]
        says([count for _, count in card.rows], read, *steps, kept)
        assert read + sum(steps) == kept
        says(card.reading, read, kept, self.data.settings.max_accel_mps2, fastest)

    def cautions(self, card):
        faults = [f"{meaning}: {self.total(name):,.0f}." for name, meaning in FAULTS.items() if self.total(name)]
        notes = [note for note in self.data.quality["note"].drop_nulls() if not (self.logs and "label's" in note)]
        assert {note for note, _ in card.rows} == {*notes, *faults}

    def scores(self, card):
        scored = self.scored
        says(card.reading, 50, 50, self.level, (scored["score_high"] - scored["score_low"]).median())
        above, below = (scored["score_low"] > 50).sum(), (scored["score_high"] < 50).sum()
        if self.data.people is None or self.data.people.is_empty():  # or else the finding is of them
            says(card.finding, scored.height, above or None, below or None, self.level)
        drawn = {(bars["name"], x): n for bars in card.traces for x, n in zip(bars["x"], bars["y"], strict=True) if n}
        bins = [
            (style or "no distinct style", min(score // 5, 19) * 5 + 2.5)
            for style, score in scored["style", SCORE].rows()
        ]
        assert drawn == Counter(bins)

    def traits(self, card):
        weights, reliabilities = self.data.reference.weights, self.data.reference.reliabilities
        counts = self.data.drivers.count().row(0, named=True)
        seen = [trait for trait in TRAITS if counts[trait.name]]
        rows_say(card.rows, [(t.label, weights[t.name] or None, reliabilities[t.name], counts[t.name]) for t in seen])

    def styles(self, card):
        (cells,) = card.traces
        styles = [unwrapped(label).partition(" (")[0] for label in cells["y"]]
        assert set(styles) == set(self.data.drivers["style"].drop_nulls())
        for style, label, values, texts in zip(styles, cells["y"], cells["z"], cells["text"], strict=True):
            own = self.data.drivers.filter(style=style)
            means = [own[TRAIT_OF[trait]].mean() for trait in cells["x"]]
            says([label, *texts], own.height, *means)
            draws(values, means)

    def map(self, card):
        traits = self.scored.select(TRAIT_OF.values()).fill_null(0).to_numpy()
        points = (pca := PCA(2)).fit_transform(traits / np.sqrt(1 + (traits**2).sum(axis=1, keepdims=True)))
        says(card.reading, pca.explained_variance_ratio_.sum())
        dots = sorted(dot for t in card.traces[:-1] for dot in zip(t["customdata"], t["x"], t["y"], strict=True))
        assert [row for row, *_ in dots] == self.data.drivers[SCORE].is_not_null().arg_true().to_list()
        drawn = np.array(dots)[:, 1:]
        draws(drawn * np.sign((drawn * points).sum(axis=0)), points)

    def drivers(self, card):
        drivers = self.data.drivers.sort(SCORE, descending=True, nulls_last=True, maintain_order=True)
        events = Counter(self.data.events.filter(forced=False)[VEHICLE_KEY].rows())
        shown = {row[0]: row for row in card.rows}
        assert len(shown) == len(card.rows) == drivers.height
        says([row[1] for row in card.rows], *drivers[SCORE])
        for row in drivers.iter_rows(named=True):
            measured = any(row[kind.rate] is not None for kind in EVENT_KINDS)
            names = [
                other_name(row) if drivers["recording"].n_unique() > 1 else None,
                row["driver"],
                row["unscored_reason"],
            ]
            says(
                shown[row["vehicle_id"]][1:],
                *(row[SCORE], row["score_low"], row["score_high"], row["style"], *names),
                events[tuple(row[name] for name in VEHICLE_KEY)] or (0 if measured else None),
                *(row["duration_s"] / (60 if self.logs else 1), row["mean_speed_mps"], row["aggressive_probability"]),
            )

    def driver(self, card):
        columns = (SCORE, "score_low", "score_high", "duration_s", "mean_speed_mps", "aggressive_probability")
        seen = self.chosen["duration_s"]
        says(card.facts, *map((self.chosen | {"duration_s": seen / 60 if seen >= 600 else seen}).get, columns))

    def peers(self, card):
        drivers, traces = self.data.drivers, {unwrapped(trace["name"]): trace for trace in card.traces}
        own = traces.pop(f"{self.name} {self.chosen['vehicle_id']}")
        names = [TRAIT_OF[unwrapped(label)] for label in own["y"]]
        draws(own["x"], map(self.chosen.get, names))
        if self.chosen["style"]:
            means = (
                drivers.filter(style=self.chosen["style"])
                .select(t.name for t in TRAITS if t.styles)
                .mean()
                .row(0, named=True)
            )
            expected = (None if self.chosen[name] is None else means.get(name) for name in names)
            draws(traces.pop("typical of the style")["x"], expected)
        if self.chosen["driver"]:
            others = drivers.filter(driver=self.chosen["driver"]).remove(**self.key)
            draws(traces.pop("this person's other trips")["x"], others[names].to_numpy().ravel())
        for name, band in traces.items():
            low = {f"middle 90% of {'trips' if self.logs else 'drivers'}": 0.05, "middle 50%": 0.25}[name]
            values = [drivers[trait].drop_nulls().to_numpy() for trait in names]
            ends = [np.quantile(each, [low, 1 - low]) if len(each) >= 20 else (0, 0) for each in values]
            draws(np.transpose([band["base"], np.add(band["base"], band["x"])]), ends)

    def reasons(self, card):
        sentences = explain_score(self.chosen, self.data.events, self.data.reference)
        assert card.items[: len(sentences)] == sentences
        similar = similar_drivers(with_fingerprints(self.data.drivers, self.data.fingerprints), **self.key)
        similar = similar[VEHICLE_KEY].join(self.data.drivers, on=VEHICLE_KEY, maintain_order="left")
        for item, row in zip(card.items[len(sentences) :], similar.iter_rows(named=True), strict=True):
            elsewhere = other_name(row) if row["recording"] != self.chosen["recording"] else None
            says(item, f"{self.name} {row['vehicle_id']}", elsewhere, row["driver"], row[SCORE])

    def events(self, card):
        """With every vehicle's on show."""
        events = self.data.events.sort("start_frame", maintain_order=True)
        says(card.finding, max(Counter(events["kind"]).values()), events.height, events["forced"].sum() or None)
        labels = {kind.name: kind.label.capitalize() for kind in EVENT_KINDS}
        people = self.data.drivers.select(*VEHICLE_KEY, pl.col("driver").fill_null("–"))
        events = events.join(people, on=VEHICLE_KEY, maintain_order="left")
        with_others = events["forced"].any() or events["other_vehicle_id"].count()
        for row, event in zip(card.rows, events.iter_rows(named=True), strict=True):
            person = event["driver"] if self.data.drivers["driver"].count() else None
            names = [name for name in (labels[event["kind"]], event["vehicle_id"], other_name(event), person) if name]
            others = [event["other_vehicle_id"] or "–", "yes" if event["forced"] else "no"] if with_others else []
            assert [*row[: len(names)], *row[len(names) + 3 :]] == [*names, *others]
            says(row[len(names) :][:3], event["start_frame"] / 10, event["duration_s"], event["peak"])

    def motion(self, card):
        frames, events = self.frames.filter(**self.key), self.data.events.filter(**self.key)
        columns = {"Speed": "speed_mps", "Acceleration": "event_accel_mps2", "Time gap": "time_gap_s", "Lane": "lane"}
        columns |= {"Time to collision": "ttc_s", "Needed deceleration": "drac_mps2"}
        columns |= {"Sideways acceleration": "sideways_mps2"}
        beside = (pl.col("leader_aside_m") >= 0).fill_null(False)
        frames, marked = frames.with_columns(pl.col("sideways_mps2").abs(), pl.when(~beside).then("time_gap_s")), 0
        if self.logs and frames["latitude"].count():  # test_places.py checks which frames are hidden
            speed = next(trace for trace in card.traces if trace["name"] == "Speed")
            public = pl.Series(speed["customdata"], dtype=float).is_not_null()
            assert (public[0], public[-1], public.mean() > 0.5) == (False, False, True)
            private = pl.col("speed_mps", "speed_limit_mps", "event_accel_mps2", "sideways_mps2")
            frames = frames.with_columns(pl.when(public).then(private))
        for trace in card.traces:
            if column := columns.get(trace["name"]):
                in_seconds = column.endswith("_s")
                draws(trace["x"], frames["frame"] / 10)
                values = frames.select(pl.when((pl.col(column) <= 10) | (not in_seconds)).then(column)).to_series()
                draws(trace["customdata"], values, 0.0101)
                draws(trace["y"], values.clip(0.1) if in_seconds else values, 0.0101)
                continue
            if trace["name"] == "speed limit":
                draws(trace["y"], frames["speed_limit_mps"], 0.0101)
                continue
            kind = next(kind for kind in EVENT_KINDS if trace["name"].startswith(kind.label))
            own = events.filter(kind=kind.name, forced=trace["name"].endswith("forced"))
            rows_say(trace["text"], zip(own["peak"], own["start_frame"] / 10, strict=True))
            if kind.name not in ("cut_in", "speeding", "conflict"):  # which are marked on the lane and on the speed
                draws(np.abs(trace["y"]), own["peak"].clip(0.1))
            marked += own.height
        assert marked == events.height > 0

    def diagram(self, card):
        positions = {key[:2]: key[2] for key in self.frames["vehicle_id", "frame", "position_m"].rows()}
        ids, lines = self.data.drivers["vehicle_id"], [t for t in card.traces if "customdata" in t]
        points = [p for t in lines for p in zip(t["customdata"], t["x"], t["y"], strict=True) if p[0] is not None]
        assert points
        draws([y for *_, y in points], (positions[ids[row], round(10 * x)] for row, x, _ in points), 0.0501)

    def clusters(self, card):
        (cells,) = card.traces
        events, width = self.data.events.filter(recording=self.chosen["recording"]), cells["dx"]
        starts = events["position_m"] // width * width
        counts = {
            (lane, cells["x0"] + (at - 0.5) * width): count
            for lane, row in zip(cells["y"], cells["z"], strict=True)
            for at, count in enumerate(row)
            if count
        }
        assert counts == Counter(zip(events["lane"].cast(str), starts, strict=True))
        ((busiest, most),) = Counter(starts.sort()).most_common(1)
        says(card.reading, width, most, events.height, busiest, busiest + width)

    def trips(self, card):
        people = self.data.people.filter(pl.col("scored_trips") > 1).sort(SCORE, descending=True)
        says(card.finding, people.height, people["score_spread"].median())
        dots, pooled = card.traces[:2]
        assert list(map(squeezed, card.layout["yaxis"]["ticktext"])) == [
            name.replace(" ", "") for name in people["driver"]
        ]
        draws_intervals(pooled, "x", people, SCORE, "score_low", "score_high")
        trips = self.scored.join(people, on="driver", how="semi", maintain_order="left")
        draws(dots["x"], trips[SCORE], 0.0501)
        assert [people["driver"][round(y)] for y in dots["y"]] == trips["driver"].to_list()

    def persons(self, card, people=None):
        people = (self.data.people if people is None else people).sort(SCORE, descending=True, nulls_last=True)
        if "period" not in people:
            above, below = (people["score_low"] > 50).sum(), (people["score_high"] < 50).sum()
            says(card.finding, people[SCORE].count(), above or None, below or None, self.level)
        scores, rates = people[SCORE].drop_nulls(), [k.rate for k in EVENT_KINDS if self.data.people[k.rate].count()]
        for row, person in zip(card.rows, people.iter_rows(named=True), strict=True):
            ranks, others = [], scores.filter(scores != (person[SCORE] or -1))
            if person[SCORE] is not None and len(scores) > 1:
                ranks = sorted({1 + (others > person[end]).sum() for end in ("score_high", "score_low")})
            figures = (person[name] for name in ("driver", "unscored_reason", SCORE, "score_low", "score_high"))
            per_100_km = (person[rate] and 100 * person[rate] for rate in rates)
            says(row, *figures, *ranks, person["trips"], person["distance_km"], *per_100_km)

    @property
    def on_scorecard(self):
        return self.chosen["driver"] or self.data.people["driver"][0]

    def person(self, card):
        person = self.data.people.filter(driver=self.on_scorecard).row(0, named=True)
        assert card.items == explain_person(person, self.data.reference)
        kinds = sorted((k for k in EVENT_KINDS if person[k.rate] is not None), key=lambda kind: -person[kind.rate])
        own = self.own_events().filter(forced=False)
        for row, kind in zip(card.rows, kinds, strict=True):
            rates = (100 * person[kind.rate + end] for end in ("", "_low", "_high"))
            says(row, kind.label.capitalize(), own.filter(kind=kind.name).height, *rates)

    def own_events(self):
        trips = self.data.drivers.filter(driver=self.on_scorecard).select(*VEHICLE_KEY, "first_frame")
        return self.data.events.join(trips, on=VEHICLE_KEY).sort("severity", descending=True)

    def trend(self, card):
        *others, own = card.traces
        weeks = self.data.scorecard.filter(driver=self.on_scorecard)
        assert own["x"] == weeks["period"].cast(str).to_list()
        draws_intervals(own, "y", weeks, SCORE, "score_low", "score_high")
        rest = self.data.scorecard.remove(driver=self.on_scorecard).with_columns(pl.col("period").cast(str))
        draws(others[0]["y"], (rest.filter(period=day)[SCORE].median() for day in others[0]["x"]))

    def moments(self, card):
        events = self.own_events().filter(forced=False)
        worst = events.unique("kind", keep="first", maintain_order=True)
        assert len(card.rows) == min(events.height, 5)
        for row, event in zip(card.rows, worst.iter_rows(named=True), strict=False):
            assert row[-2].startswith(event["vehicle_id"])
            says([row[1], row[-1]], event["peak"], *divmod((event["start_frame"] - event["first_frame"]) // 10, 60))

    def places(self, card):
        """Each dot is on an event, and by that offset no road is near an end of a trip."""
        frames = pl.concat(
            one.frames.select("track", "latitude", "longitude", part=part)
            for part, one in enumerate(self.data.recordings())
        )
        ends = frames.group_by("part", "track").agg(pl.col("latitude", "longitude").gather([0, -1]))
        ends = ends.explode("latitude", "longitude")
        east_km = 111.195 * np.cos(np.radians(frames["latitude"].mean()))

        def in_km(table):
            return table["longitude", "latitude"].to_numpy() * (east_km, 111.195)

        roads, dots = (np.array([trace["x"], trace["y"]], float).T for trace in card.traces)
        events = in_km(self.data.events)
        offset = min(events - dots[0], key=lambda offset: cdist(dots + offset, events).min(axis=1).max())
        assert cdist(dots + offset, events).min(axis=1).max() < 0.01
        assert 0.5 < np.nanmin(cdist(np.vstack([roads, dots]) + offset, in_km(ends))) < 0.8
        counts = [int(text.partition(" ")[0]) for text in card.traces[1]["hovertext"]]
        assert f"{sum(counts)} of {len(events)} events" in card.reading

    def doubtful(self, card):
        checks = self.data.trip_checks
        flagged, checked = checks.filter("doubtful").sort("claimed_probability"), checks["doubtful"].count()
        says(card.finding, flagged.height, checked, self.data.settings.false_alarm_rate * checked)
        assert [tuple(row[:2]) for row in card.rows] == flagged["vehicle_id", "claimed_driver"].rows()
        rows_say([row[2:5:2] for row in card.rows], flagged["claimed_probability", "seconds"].rows())

    def plan(self, card):
        conflicts = self.data.conflicts
        drawn = {trace["name"].partition(" (")[0]: len(trace["x"]) for trace in card.traces[1:]}
        assert drawn == Counter(
            conflicts["kind"].cast(str).replace({"lane_change": "lane change", "rear_end": "rear-end"})
        )

    def replay(self, card):
        closest = self.data.conflicts.sort(pl.min_horizontal("pet_s", "min_ttc_s"), maintain_order=True).head(36)
        assert [tuple(row[2:4]) for row in card.rows] == closest["other_vehicle_id", "vehicle_id"].rows()
        figures = closest.select(pl.col("frame") / 10, "pet_s", "min_ttc_s").rows()
        rows_say([[row[1], *row[5:7]] for row in card.rows], figures)

    def identification(self, card):
        tests, (ours, context, chance) = self.data.identification, card.traces
        columns = ["seconds", "accuracy", "low", "high", "context_accuracy", "chance", "trips"]
        rows_say(card.rows, tests.select(*columns, pl.col("^(auc|equal_error_rate)$")).rows())
        draws_intervals(ours, "y", tests, "accuracy", "low", "high")
        draws([ours["x"], context["y"], chance["y"]], tests["seconds", "context_accuracy", "chance"].to_numpy().T)
        best = tests.filter(tests["trips"] > tests["trips"].max() / 2).row(-1, named=True)
        says(
            card.finding,
            best["seconds"],
            best["accuracy"],
            0.95,
            best["low"],
            best["high"],
            best["chance"],
        )
        most = tests["trips"].max()
        fewest = tests.filter(trips=tests["trips"].min()).row(0, named=True)
        says(card.reading, *(fewest["seconds"], fewest["trips"], most) * (fewest["trips"] < most))

    def mistaken(self, card):
        table, (cells,) = self.data.identification_confusion, card.traces
        rows_say(card.rows, table.sort("driver", "named_as")["driver", "named_as", "share"].rows())
        names, shares = sorted({*table["driver"], *table["named_as"]}), {row[:2]: row[2] for row in table.rows()}
        held_out = sorted(set(table["driver"]))
        draws(cells["z"], [[100 * shares.get((row, name), 0) for name in names] for row in held_out], 0.5)
        wrong = table.filter(pl.col("driver") != pl.col("named_as"))["driver", "named_as", "share"]
        says(card.reading, table["seconds"][0], *(wrong.row(wrong["share"].arg_max()) if wrong.height else ()))

    def ratings(self, card):
        table = self.data.rating_agreement
        rows_say(card.rows, table["rating", "value", "low", "high", "units"].rows())
        best = table.filter(measure=SCORE).sort("value").row(-1, named=True)
        says(card.finding, best["value"], 0.95, best["low"], best["high"])

    def rating_models(self, card):
        draws_intervals(card.traces[0], "x", self.data.rating_metrics, "accuracy", "accuracy_low", "accuracy_high")

    def comparison_1(self, card):
        table = compare(self.data.drivers, "fleet", "usual")
        rows_say([row[1:] for row in card.rows], table["group", "difference", "low", "high", "effect_size"].rows())
        drawn = table.drop_nulls(["effect_size", "low"])
        assert list(map(unwrapped, card.traces[0]["y"])) == [LABELS[name] for name in drawn["measure"]]
        draws_intervals(card.traces[0], "x", drawn, "effect_size", "effect_low", "effect_high")
        clear = drawn.filter((pl.col("low") > 0) | (pl.col("high") < 0)).sort(pl.col("effect_size").abs())
        says(card.reading.partition("[")[0], drawn.height, clear.height, 0)
        says(card.finding, clear["difference"][-1], 0.95, clear["low"][-1], clear["high"][-1])

    def not_compared(self, card):
        says(card.reading, (self.data.drivers["plate"].value_counts()["count"] >= 5).sum(), 5, 2, 20)

    def experiment_1(self, card):
        table = self.data.experiments
        for trace in card.traces:
            draws_intervals(trace, "x", table.filter(model=trace["name"]).drop_nulls("f1"), "f1", "f1_low", "f1_high")
        clear = table.filter(pl.col("difference_high") < 0).row(0, named=True)
        says(card.reading, table.drop_nulls("f1")["variant"].n_unique(), 1, table["difference"].count(), "folds=99")
        says(
            card.finding, clear["difference"], 0.95, clear["difference_low"], clear["difference_high"], clear["variant"]
        )

    def validation(self, card):
        table = self.data.validation
        figures = {note: values for note, *values in table["note", "value", "low", "high", "vehicles"].rows()}
        assert card.rows
        rows_say([row[1:] for row in card.rows], (figures[row[0]] for row in card.rows))
        value, low, high = table.filter(measure="split_half")["value", "low", "high"].row(0)
        says(card.finding or "", value, low and 0.95, low, high)

    def traffic(self, card):
        labels = self.data.labels.group_by(VEHICLE_KEY).agg(label=100 * pl.mean("aggressive"))
        drivers = self.scored.join(labels, on=VEHICLE_KEY).drop_nulls("traffic_speed_mps").sort("traffic_speed_mps")
        bands = drivers.with_columns(band=np.arange(drivers.height) * 5 // drivers.height).partition_by("band")
        for line, column in zip(card.traces, (SCORE, "label"), strict=True):
            figures = [
                (b["traffic_speed_mps"].mean(), b[column].mean(), 1.96 * b[column].std() / len(b) ** 0.5) for b in bands
            ]
            draws(np.transpose([line["x"], line["y"], line["error_y"]["array"]]), figures, 0.006)
        slow, *_, fast = bands
        says(
            card.reading, slow["label"].mean() / 100, fast["label"].mean() / 100, slow[SCORE].mean(), fast[SCORE].mean()
        )

    def models(self, card):
        pooled, folds = self.data.metrics.filter(fold="all"), self.data.metrics.remove(fold="all")
        papers = [(name, PAPER_RESULTS[name]["f1"]) for name in pooled["model"] if name in PAPER_RESULTS]
        for trace, rows in zip(
            card.traces, (pooled["model", "f1"].rows(), folds["model", "f1"].rows(), papers), strict=True
        ):
            assert list(zip(trace["y"], trace["x"], strict=True)) == rows
        says(card.reading, pooled["f1"].max(), pooled["segments"][0])

    def model_table(self, card):
        measures, expected = ("accuracy", "precision", "recall", "f1"), []
        for row in self.data.metrics.filter(fold="all").iter_rows(named=True):
            expected += [map(each.get, measures) for each in (row, PAPER_RESULTS.get(row["model"])) if each]
        rows_say(card.rows, expected)

    def confusion(self, card):
        row = self.data.metrics.filter(model="transformer", fold="all").row(0, named=True)
        counts = [[row["true_negative"], row["false_positive"]], [row["false_negative"], row["true_positive"]]]
        assert card.traces[0]["z"] == counts
        says(card.reading, row["segments"], row["false_negative"], row["false_positive"])

    def calibration(self, card):
        calls = self.data.predictions.filter(model="transformer")
        bins = (
            calls.with_columns(bin=(calls["probability"].cast(float) * 10).floor().clip(0, 9))
            .sort("bin")
            .partition_by("bin")
        )
        curve = card.traces[1]
        figures = [(each["probability"].mean(), each["aggressive"].mean(), each.height) for each in bins]
        draws(np.transpose([curve["x"], curve["y"], curve["text"]]), figures)
        says(card.reading, self.data.metrics.filter(model="transformer", fold="all")["calibration_error"].item())

    def early(self, card):
        calls = self.data.early_calls
        for line in card.traces:
            assert (
                list(zip(line["x"], line["y"], strict=True)) == calls.filter(model=line["name"])["seconds", "f1"].rows()
            )
        first, *_, last = calls.filter(model="transformer").sort("seconds")["seconds", "f1"].rows()
        says(card.reading, *first, *last)

    def cross_site(self, card):
        columns = ("train_site", "test_site", "f1", "accuracy", "always_normal_accuracy")
        rows_say(card.rows, self.data.cross_site[columns].rows())
