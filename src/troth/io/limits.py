"""The limits on input, which docs/limits.md documents. They bound the memory and time that a file can use."""

MAX_CELL_BYTES = 2**20  # also bounds the search for a closing quote in CSV
MAX_LINE_BYTES = 2**24
MAX_COLUMNS = 100_000
MAX_JSON_DEPTH = 64  # levels of nesting
MAX_BUFFERED_FILE_BYTES = (
    2**29
)  # for JSON documents, workbooks and compressed Parquet, which cannot be streamed
MAX_GRID_CELLS = 30_000_000  # in a workbook or a JSON matrix, including empty cells
MAX_DECOMPRESSED_BYTES = 2**36
# Repetitive tables compress by a factor of up to about 100, and a run of one byte by about 1,000.
MAX_COMPRESSION_RATIO = 250
COMPRESSION_CHECK_MIN_BYTES = 2**26  # up to this decompressed size, any ratio is harmless
MAX_ARCHIVE_DEPTH = 2  # levels of zip inside zip, and separately of gzip inside gzip
MAX_FILES = 200_000  # in one input


def format_byte_size(byte_count: int) -> str:
    """Format a limit in whole GiB or, below 1 GiB, in whole MiB."""
    return f"{byte_count >> 30} GiB" if byte_count >= 2**30 else f"{byte_count >> 20} MiB"
