"""The job that every peer does: the product's default settings, in the export's own units.

Like the product, they write the cleaned frames, each sub-window's sums, the segments' features and the labels, as
uncompressed Parquet. They are spared its search for jumps and contradictions, of which the export has none.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

NEEDED_COLUMNS = [
    *["Vehicle_ID", "Frame_ID", "Global_Time", "Local_X", "Local_Y", "v_length", "v_Width", "v_Class", "v_Vel"],
    *["v_Acc", "Lane_ID", "Preceding", "Space_Headway", "Time_Headway", "Location"],
]
SEGMENT_KEY = ["site", "recording", "vehicle_id", "start_frame"]
QUANTITIES = {
    "accel": "accel_mps2",
    "speed": "speed_mps",
    "lateral": "lateral_m",
    "space_headway": "spacing_m",
    "time_headway": "time_headway_s",
}
FOOT = 0.3048
CAR = 2
MAX_ACCEL = 35
MAX_SPEED = 140
STANDING_STILL = 9999
HARD_ACCEL_MPS2 = 5.001 * FOOT  # the export has two decimals, and exactly 5.00 is not hard
LONGEST_STEP = 6  # up to five missing frames are interpolated
MIN_LANE_STAY = 10
WINDOW = 25
WINDOWS_PER_SEGMENT = 12
WINDOWS_PER_STEP = 2
TIME_ZONE = "America/Los_Angeles"
SHORT_CLOCK = 10**11  # Peachtree's clock starts from seconds, not milliseconds


def main(run: Callable[[Path, Path], None]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("source", type=Path, help="a CSV in the layout of the portal's export")
    parser.add_argument("out", type=Path, help="a folder for the Parquet tables")
    arguments = parser.parse_args()
    run(arguments.source, arguments.out)
