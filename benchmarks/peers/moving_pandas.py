"""Speed, acceleration and direction of some GPS logs by MovingPandas. It finds no events."""

import sys
import time

import movingpandas
import pandas as pd

if __name__ == "__main__":
    started = time.perf_counter()
    logs = pd.concat(pd.read_csv(file).assign(trip=file) for file in sys.argv[1:])
    logs["time"] = pd.to_datetime(logs["time"]).dt.tz_localize(None)
    trips = movingpandas.TrajectoryCollection(logs, "trip", t="time", x="longitude", y="latitude")
    for add in (trips.add_speed, trips.add_acceleration, trips.add_direction):
        add(overwrite=True)
    print(time.perf_counter() - started)
