"""Made-up files shaped like the FHWA portal's export of NGSIM, for timing the data stages.

The traffic follows Newell's model: each vehicle repeats one stop-and-go wave, later and further back than its leader.
"""

from pathlib import Path

import numpy as np
import polars as pl

from fingerprint_dag.sources.simulation.run import with_headways

ZONES = ["O_Zone", "D_Zone", "Int_ID", "Section_ID", "Direction", "Movement"]
COLUMNS = [
    *["Vehicle_ID", "Frame_ID", "Total_Frames", "Global_Time", "Local_X", "Local_Y", "Global_X", "Global_Y"],
    *["v_length", "v_Width", "v_Class", "v_Vel", "v_Acc", "Lane_ID", *ZONES],
    *["Preceding", "Following", "Space_Headway", "Time_Headway", "Location"],
]
WITH_SEPARATORS = ["Total_Frames", "Local_Y", "Preceding", "Following", "Space_Headway", "Time_Headway"]
FIRST_CLOCK_MS = {"us-101": 1118846978900, "i-80": 1113433134900}
PERIOD_MS = 900_000
SHUFFLED_TOGETHER = 10
ROWS_PER_WRITE = 500_000
LANES = 5
LANE_WIDTH_FT = 12
WAVE_SPEED_FTPS = 17


def write_export(
    path: Path,
    recordings: int = 10,
    rows_per_recording: int = 1_185_000,
    thousands: bool = False,
    seed: int = 0,
    first_recording: int = 0,
) -> None:
    """Write exactly `recordings * rows_per_recording` rows, 6% of them copies, shuffled ten recordings at a time.

    A recording depends only on its number, its size and the seed, so files with different `first_recording` add up.
    """
    numbers = range(first_recording, first_recording + recordings)
    with Path(path).open("wb") as file:
        file.write((",".join(COLUMNS) + "\r\n").encode("utf-8-sig"))
        for start in range(0, recordings, SHUFFLED_TOGETHER):
            group = numbers[start : start + SHUFFLED_TOGETHER]
            rows = pl.concat([_recording(number, rows_per_recording, seed) for number in group])
            order = np.random.default_rng([seed, start]).permutation(rows.height)
            for first in range(0, rows.height, ROWS_PER_WRITE):
                batch = _portal_layout(rows[order[first : first + ROWS_PER_WRITE]], thousands)
                batch.write_csv(file, include_header=False, line_terminator="\r\n")
            del rows


def _portal_layout(rows: pl.DataFrame, thousands: bool) -> pl.DataFrame:
    across, along = pl.col("Local_X").cast(pl.Float64), pl.col("Local_Y").cast(pl.Float64)
    rows = rows.with_columns(
        *(pl.lit(None, pl.Int8).alias(zone) for zone in ZONES),
        Global_X=(6_451_100 + 0.75 * along - 0.66 * across).round(3),
        Global_Y=(1_873_380 - 0.66 * along - 0.75 * across).round(3),
    )
    if thousands:
        rows = rows.with_columns(pl.col(WITH_SEPARATORS).cast(pl.String).str.replace(r"^(\d+)(\d{3})", "$1,$2"))
    return rows.select(COLUMNS)


def _recording(number: int, size: int, seed: int) -> pl.DataFrame:
    random = np.random.default_rng([seed, number, 1])
    distinct = size - int(0.06 * size)
    missing = distinct // 20_000
    rows = with_headways(_traffic(distinct + missing, random))
    kept = random.permutation(rows.height)[:distinct]
    site = list(FIRST_CLOCK_MS)[number % 2]
    clock_ms = FIRST_CLOCK_MS[site] + number // 2 * PERIOD_MS
    return (
        rows.cast({pl.Float64: pl.Float32, pl.Int64: pl.Int32})[np.concatenate([kept, kept[: size - distinct]])]
        .with_columns(Global_Time=clock_ms + 100 * pl.col("Frame_ID").cast(pl.Int64))
        .with_columns(Location=pl.lit(site, pl.Enum(list(FIRST_CLOCK_MS))))
    )


def _traffic(size: int, random: np.random.Generator) -> pl.DataFrame:
    frames = random.integers(600, 801, size // 600 + 1)
    vehicles = len(frames)
    kind = random.choice([1, 2, 3], vehicles, p=[0.01, 0.96, 0.03])
    length = np.array([0, 7, 15, 40])[kind] * random.uniform(0.85, 1.15, vehicles)
    width = np.array([0, 3, 6.2, 8.2])[kind] * random.uniform(0.9, 1.1, vehicles)
    lane, lag_s, sidestep = _places(length, random)

    who = np.repeat(np.arange(vehicles), frames)[:size]
    age = np.arange(size) - (frames.cumsum() - frames)[who]

    def personal(low: float, high: float) -> np.ndarray:
        return random.uniform(low, high, vehicles)[who]

    def noise(span: int) -> np.ndarray:
        kernel = np.hanning(span)
        return np.convolve(random.standard_normal(size + span - 1), kernel / np.linalg.norm(kernel), "valid")

    wave_s = np.arange(-10, 2 * lag_s.max() + 200, 0.1)
    wave_speed = np.maximum(32 + 20 * np.sin(wave_s / 11 + random.uniform(0, 6)) + 15 * np.sin(wave_s / 4.3), 0)
    wave_ft = wave_speed.cumsum() / 10
    setback_ft = WAVE_SPEED_FTPS * lag_s + np.interp(0, wave_s, wave_ft)
    frame = (10 * (lag_s + np.interp(setback_ft, wave_ft, wave_s))).astype(np.int64)[who] + age + 1
    rate, phase = personal(0.1, 0.4), personal(0, 6)
    sway_s = personal(0.02, 0.15)
    moment_s = frame / 10 - lag_s[who] + sway_s * np.sin(rate * age / 10 + phase)
    steady = np.interp(moment_s, wave_s, wave_speed) * (1 + sway_s * rate * np.cos(rate * age / 10 + phase))
    jitter = noise(13) * np.minimum(steady / 5, 1) * personal(0.8, 1.5)
    accel = np.interp(moment_s, wave_s, 10 * np.gradient(wave_speed)) + 10 * np.diff(jitter, prepend=jitter[:1])
    accel = np.where(random.random(size) < 1e-4, 40, accel.clip(-11.2, 11.2))

    since_change = age - personal(50, 550).astype(np.int64)
    flicker = (personal(0, 1) < 0.2) & (since_change >= 3) & (since_change < 7)
    across = lane[who] - 0.5 + sidestep[who] * (1 + np.tanh(since_change / 15)) / 2
    return pl.DataFrame(
        {
            "Vehicle_ID": who + 1,
            "Frame_ID": frame,
            "Total_Frames": frames[who],
            "Local_X": (LANE_WIDTH_FT * across + personal(0.4, 1.3) * noise(80)).round(3),
            "Local_Y": (20 + np.interp(moment_s, wave_s, wave_ft) - setback_ft[who]).round(3),
            "v_length": length.round(1)[who],
            "v_Width": width.round(1)[who],
            "v_Class": kind[who],
            "v_Vel": np.maximum(steady + jitter, 0).round(2),
            "v_Acc": accel.round(2),
            "Lane_ID": lane[who] + sidestep[who] * ((since_change >= 0) & ~flicker),
        }
    )


def _places(length_ft: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each vehicle's lane, its lag behind the wave, and the lane change it will make (-1, 0 or 1)."""
    vehicles = len(length_ft)
    lane = np.sort(np.arange(vehicles) % LANES + 1)
    gap_s = np.roll(length_ft, 1) / WAVE_SPEED_FTPS + 0.3 + random.lognormal(-0.7, 0.7, vehicles)
    lag_s = gap_s.cumsum()
    lag_s -= (lag_s - gap_s)[np.searchsorted(lane, lane)]

    # Lanes are laid end to end, so that one search finds the gap beside every vehicle.
    sidestep, lane_span = random.choice([-1, 1], vehicles), lag_s.max() + 10
    slots = np.concatenate([[-np.inf], lane * lane_span + lag_s, [np.inf]])
    wanted = (lane + sidestep) * lane_span + lag_s
    behind = np.searchsorted(slots, wanted)
    room = np.minimum(wanted - slots[behind - 1], slots[behind] - wanted) > 0.6
    return lane, lag_s, sidestep * (room & (lane + sidestep >= 1) & (lane + sidestep <= LANES))
