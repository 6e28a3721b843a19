"""What users stored with earlier releases. These archives are never made again.

format_1.tar.xz was made by commit 09df946 from 36 simulated vehicles, with short training: `home/` with its champion,
the exported `model/`, and the home's exported tables in `expected/`.

format_2.tar.xz was made by commit c3f4d6d from 24 simulated trips of six drivers, with a user's asset. It holds the
same, and `matches.parquet`, which is what `identify` said of `driver1_2.csv`.
"""

import tarfile
from pathlib import Path


def unpack(name, folder):
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder
