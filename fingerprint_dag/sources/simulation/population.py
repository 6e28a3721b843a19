"""The simulated vehicles and their drivers."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

CAR, TRUCK = 2, 3  # NGSIM's classes
TRUCK_SHARE = 0.03
# The correlation of each habit with aggressiveness. The rest of a habit is personal, and independent of the others.
LOADING = 0.8


def draw_population(vehicles: int, random: np.random.Generator) -> pl.DataFrame:
    """One row a vehicle. Aggressiveness is a standard normal; `vType` holds what SUMO is told, under SUMO's names."""
    aggressiveness = random.standard_normal(vehicles)
    truck = random.random(vehicles) < TRUCK_SHARE

    def habit(median: float | NDArray[np.float64], spread: float) -> NDArray[np.float64]:
        """A log-normal parameter that rises with aggressiveness, or falls with it if `spread` is negative."""
        leaning = LOADING * aggressiveness + np.sqrt(1 - LOADING**2) * random.standard_normal(vehicles)
        return median * np.exp(spread * leaning.clip(-3, 3))

    length = np.where(truck, random.uniform(7.5, 16, vehicles), random.normal(4.7, 0.6, vehicles).clip(3.3, 6.7))
    width = np.where(truck, 2.6, random.normal(1.9, 0.25, vehicles).clip(1.4, 2.5))
    types = pl.DataFrame(
        {
            "length": length,
            "width": width,
            "tau": habit(np.where(truck, 1.2, 0.78), -0.33),
            "minGap": habit(2.3, -0.25),
            "accel": habit(np.where(truck, 0.9, 1.6), 0.25),
            "decel": habit(np.where(truck, 1.8, 2.3), 0.2),
            "speedFactor": habit(np.where(truck, 0.9, 1.0), 0.08),
            "lcSpeedGain": habit(np.where(truck, 0.4, 1.2), 0.8),
            "lcAssertive": habit(1.6, 0.25),
        }
    )
    return pl.DataFrame(
        {
            "number": np.arange(1, vehicles + 1),
            "aggressiveness": aggressiveness.round(4),
            "v_Class": np.where(truck, TRUCK, CAR),
            "vType": types.select(pl.all().round(3)).to_struct(),
        }
    )
