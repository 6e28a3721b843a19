"""Bounds on what a file may ask of the machine. Each is far above any real trajectory file."""

UNPACKED_BYTES = 64 << 30
# Trajectories pack about tenfold. The ratio refuses a bomb after a moment, long before the size does.
PACKING_RATIO = 200
ALWAYS_UNPACKED_BYTES = 32 << 20
# Parquet and archives inside an archive are unpacked to a temporary file.
TEMPORARY_BYTES = 2 << 30
# A sheet is loaded whole, at about 70 bytes a cell. This takes NGSIM's 18 columns down to Excel's last row.
SHEET_CELLS = 19_000_000
SHEET_TEXT_BYTES = 128 << 20
WORKBOOK_BYTES = 128 << 20
UNPACKED_WORKBOOK_BYTES = 2 << 30
COLUMNS = 2_000
GPX_BYTES = 64 << 20  # it is loaded whole, at about twenty times its size
ARCHIVE_MEMBERS = 100_000
ARCHIVE_DEPTH = 3
LINE_BYTES = 1 << 20
XML_DEPTH = 32
PARTS_PER_FILE = 100_000
ID_BYTES = 200
# Below this, a driver's response to the car ahead falls between two rows.
MIN_RATE_HZ = 1
