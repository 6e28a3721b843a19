"""Bounds on what a file may ask of the machine. Each is far above any real trajectory file."""

UNPACKED_BYTES = 64 << 30
# Trajectories pack about tenfold. The ratio refuses a bomb after a moment, long before the size does.
PACKING_RATIO = 200
ALWAYS_UNPACKED_BYTES = 32 << 20
# Parquet inside an archive, and workbooks, are unpacked into memory.
IN_MEMORY_BYTES = 2 << 30
SHEET_CELLS = 64 << 20
ARCHIVE_MEMBERS = 10_000
ARCHIVE_DEPTH = 3
LINE_BYTES = 1 << 20
XML_DEPTH = 32
PARTS_PER_FILE = 5_000
ID_BYTES = 200
# Below this, a driver's response to the car ahead falls between two rows.
MIN_RATE_HZ = 1
