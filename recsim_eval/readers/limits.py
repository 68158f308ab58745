"""How much the reader takes before it refuses."""

from dataclasses import dataclass

from recsim_eval.core.errors import InputError

MIB = 1 << 20
MOST_EXPANSION = 300


@dataclass
class Limit:
    most: int
    problem: str  # follows the name of the file or line

    def check(self, size: int, where: str) -> None:
        if size > self.most:
            raise InputError(where + self.problem.format(self.most))


BYTES = Limit(  # of one file, unpacked
    16 << 30, " holds more than the limit of 16 GiB. Keep fewer columns, or a sample of the users."
)
ROWS = Limit(  # counting each entry of a list of items as a row
    50_000_000, " has more than the limit of {:,} rows. Keep a sample of the users."
)
COLUMNS = Limit(
    10_000,
    " has more than the limit of {:,} columns. "
    "It should have a row per event, not a column per user or item.",
)
SHEET_CELLS = Limit(  # empty ones included
    100_000_000,
    " has a sheet of more than the limit of {:,} cells. "
    "Delete the rows and columns beyond the table, or save it as CSV.",
)
LINE_BYTES = Limit(
    8 * MIB,
    ": this row is longer than the limit of 8 MiB. "
    "Check that rows end in line breaks, and that every quote is closed.",
)
JSON_BYTES = Limit(
    64 * MIB,
    " is one JSON array or object, over the limit of 64 MiB. Write an object per line, or Parquet.",
)
EXPANDED_BYTES = Limit(  # of a gzip file or workbook that grows more than MOST_EXPANSION times
    64 * MIB,
    f" unpacks to more than the limit of {MOST_EXPANSION} times its size. "
    "If that is as it should be, unpack it first.",
)


def check_unpacked(packed: int, unpacked: int, label: str) -> None:
    BYTES.check(unpacked, label)
    if unpacked > MOST_EXPANSION * packed:
        EXPANDED_BYTES.check(unpacked, label)
