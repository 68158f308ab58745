"""How much the reader takes before it refuses."""

from recsim_eval.core.errors import InputError

MIB = 1 << 20
MAX_BYTES = 16 << 30  # of one file, unpacked
MAX_ROWS = 50_000_000  # counting each entry of a list of items as a row
MAX_COLUMNS = 10_000
MAX_SHEET_CELLS = 100_000_000  # of a workbook's sheet, empty ones included
MAX_LINE_BYTES = 8 * MIB
MAX_JSON_BYTES = 64 * MIB  # of one array or object
MAX_EXPANSION = 300  # of a gzip file or workbook, once it has unpacked to FREE_EXPANSION_BYTES
FREE_EXPANSION_BYTES = 64 * MIB


def check_bytes(size: int, label: str) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{label} holds more than the limit of {MAX_BYTES >> 30} GiB. "
            "Keep fewer columns, or a sample of the users."
        )


def check_rows(count: int, label: str) -> None:
    if count > MAX_ROWS:
        raise InputError(
            f"{label} has more than the limit of {MAX_ROWS:,} rows. Keep a sample of the users."
        )


def check_columns(count: int, label: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{label} has more than the limit of {MAX_COLUMNS:,} columns. "
            "It should have a row per event, not a column per user or item."
        )


def check_cells(count: int, label: str) -> None:
    if count > MAX_SHEET_CELLS:
        raise InputError(
            f"{label} has a sheet of more than the limit of {MAX_SHEET_CELLS:,} cells. "
            "Delete the rows and columns beyond the table, or save it as CSV."
        )


def check_json(size: int, label: str) -> None:
    if size > MAX_JSON_BYTES:
        raise InputError(
            f"{label} is one JSON array or object, over the limit of {MAX_JSON_BYTES // MIB} MiB. "
            "Write an object per line, or Parquet."
        )


def check_expansion(packed: int, unpacked: int, label: str) -> None:
    if unpacked > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"{label} unpacks to more than the limit of {MAX_EXPANSION} times its size. "
            "If that is as it should be, unpack it first."
        )


def check_line(size: int, where: str) -> None:
    if size > MAX_LINE_BYTES:
        raise InputError(
            f"{where}: this row is longer than the limit of {MAX_LINE_BYTES // MIB} MiB. "
            "Check that rows end in line breaks, and that every quote is closed."
        )
