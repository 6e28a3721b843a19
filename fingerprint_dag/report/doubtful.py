"""Which trips do not look like the driver whom they name?"""

import polars as pl

from fingerprint_dag.report.blocks import UNKNOWN, Block, Link, Table, shown

MOST_TRIPS = 20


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
