"""One report with all that is awkward to show: long names, small groups, gaps in the data, and old experiments."""

import dataclasses

import polars as pl

from fingerprint_dag.drivers.observation.events import EVENT_KINDS
from fingerprint_dag.drivers.reference.styles import Style
from fingerprint_dag.drivers.reference.traits import TRAITS
from fingerprint_dag.schema import QUALITY
from fingerprint_dag_tests.report.pages import changed, model_tables, scored, with_a_near_touch
from fingerprint_dag_tests.report.studies import with_study

SECRET = "hunter2"
LONG = "Maximiliane Wolfeschlegelstein-Mwangi"
UNSCORED = 3  # the last drivers, for whom no event was measured either
STYLES = [trait.styles[1] for trait in TRAITS if trait.styles][:8]


def awkward(recording, quality, reference):
    _, recording = with_a_near_touch(changed(recording, name="2024-03-01 northbound morning"))
    data = scored(reference, [recording])
    data = with_study(dataclasses.replace(data, **model_tables(data.drivers)))
    number, seen = pl.int_range(pl.len()), pl.int_range(pl.len()) < pl.len() - UNSCORED

    def cycled(*values):
        return pl.lit(pl.Series(values)).gather(number % len(values))

    # Ann and Bob alone are of the "pair", so its intervals are vast. Only the "outer" drivers keep to another lane.
    team = (
        pl.when(pl.col("driver").is_in(["Ann", "Bob"])).then(pl.lit("pair"))
        .when(number.is_between(20, 21)).then(pl.lit("tiny"))
        .when(number.is_between(30, 44)).then(pl.lit("outer"))
        .when(number != 50).then(pl.lit("the long-distance lorry drivers"))
    )  # fmt: skip
    facts = {"sex": cycled("female", "male"), "team": team}
    drivers = data.drivers.with_columns(
        pl.when(seen).then(pl.col("aggressiveness_score", "score_low", "score_high").fill_null(50)),
        pl.when(seen).then(pl.col(kind.rate for kind in EVENT_KINDS)),
        unscored_reason=pl.when(~seen).then(pl.lit("seen too briefly")),
        style=pl.when(seen).then(cycled(*STYLES, None)),
        tight_merging=pl.when(number % 9 != 0).then(-1.25),
        traffic_speed_mps=number % 7 + 20.0,
        main_lane=pl.when(team == "outer").then(9).otherwise(1),
        driver=pl.col("driver").replace("Dee", LONG),
        **facts,
    )
    recordings = [
        dataclasses.replace(one, vehicles=one.vehicles.with_columns(**dict.fromkeys(facts)))
        for one in data.recordings()
    ]
    found = [
        (None, "s", "r", "dropped_jump", 1, None),
        ("passwords.csv", None, None, "unreadable", 1, f"passwords.csv: speed is {SECRET!r}, which is not a number."),
    ]
    names = [f"{LONG} {number}" if number % 9 == 0 else f"WM {number}" for number in range(30)]
    earlier = data.experiments.with_columns(experiment=pl.lit("earlier"), same_data=False)
    return dataclasses.replace(
        data,
        recordings=lambda: recordings,
        reference=reference.model_copy(update={"styles": [Style(name=name, share=0.1, traits={}) for name in STYLES]}),
        quality=pl.concat([quality, pl.DataFrame(found, QUALITY, orient="row")]),
        drivers=drivers,
        events=data.events.join(drivers.tail(UNSCORED), on="vehicle_id", how="anti", maintain_order="left"),
        people=data.people.with_columns(pl.col("driver").replace("Dee", LONG)),
        identification_confusion=pl.DataFrame({"driver": names, "named_as": names, "share": 1.0, "seconds": 60}),
        experiments=pl.concat([earlier, data.experiments]),
    )
