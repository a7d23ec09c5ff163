"""Read Parquet files in slices of rows."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from troth.core.errors import InputError
from troth.core.formatting import escape_control_characters
from troth.io.dataframes import to_series, to_text_series
from troth.io.readers.base import SAMPLE_ROWS, Chunk, ColumnSelection, Sheet
from troth.io.readers.files import InputFile

_SLICE_CELLS = 2**22  # the cells that are read at one time
_PARTITION_ROWS = 2**23  # the rows of a large file that one worker reads


@dataclass(frozen=True, kw_only=True)
class ParquetSheet(Sheet):
    """The rows [start_row, stop_row) of a Parquet file. An empty file has one empty partition and chunk."""

    file: InputFile
    start_row: int = 0
    stop_row: int

    def split_partitions(self) -> Sequence[Sheet]:
        return [
            replace(self, start_row=start_row, stop_row=min(start_row + _PARTITION_ROWS, self.stop_row))
            for start_row in range(0, max(self.stop_row, 1), _PARTITION_ROWS)
        ]

    def read_sample(self, selection: ColumnSelection) -> pl.DataFrame:
        return self._read_slice(_get_path_or_content(self.file), selection, 0, SAMPLE_ROWS).rows

    def iter_chunks(self, selection: ColumnSelection) -> Iterator[Chunk]:
        path_or_content = _get_path_or_content(self.file)
        slice_rows = _SLICE_CELLS // max(len(selection), 4)
        for start_row in range(self.start_row, max(self.stop_row, 1), slice_rows):
            row_count = min(slice_rows, self.stop_row - start_row)
            yield self._read_slice(path_or_content, selection, start_row, row_count)

    def read_typed_table(self) -> pl.DataFrame:
        """Read the whole file with the types that it stores."""
        with _wrap_parquet_errors(self.name):
            return _scan_parquet(_get_path_or_content(self.file)).collect()

    def _read_slice(
        self, path_or_content: Path | bytes, selection: ColumnSelection, start_row: int, row_count: int
    ) -> Chunk:
        """Read `row_count` rows from `start_row` as text. Lists and the `time` column keep their types."""
        with _wrap_parquet_errors(self.name):
            expressions = (pl.nth(index).alias(name) for name, index in selection.items())
            typed_rows = (
                _scan_parquet(path_or_content).slice(start_row, row_count).select(expressions).collect()
            )
        columns = {}
        for name, index in selection.items():
            cells = to_series(typed_rows[name], self.header[index], index in self.list_columns)
            columns[name] = cells if name == "time" or cells.dtype == pl.List else to_text_series(cells)
        chunk = Chunk(
            pl.DataFrame(columns), lambda row_index: f"{self.name}, row {start_row + row_index + 1}"
        )
        return self.limit_cell_sizes(chunk)


def open_parquet(file: InputFile) -> ParquetSheet:
    """Read the column names and the row count from the file's metadata."""
    with _wrap_parquet_errors(file.name):
        lazy_frame = _scan_parquet(_get_path_or_content(file))
        header = tuple(lazy_frame.collect_schema())
        row_count = lazy_frame.select(pl.len()).collect().item()
    return ParquetSheet(
        name=file.name,
        format="parquet",
        header=header,
        is_explicit=file.is_explicit,
        file=file,
        stop_row=row_count,
    )


def _get_path_or_content(file: InputFile) -> Path | bytes:
    """Return the file's path or, if it is compressed, its content, because Parquet needs random access."""
    return file.uncompressed_path or file.read_bytes("Decompress it first.")


def _scan_parquet(path_or_content: Path | bytes) -> pl.LazyFrame:
    source = io.BytesIO(path_or_content) if isinstance(path_or_content, bytes) else path_or_content
    return pl.scan_parquet(source, glob=False)


@contextmanager
def _wrap_parquet_errors(file_name: str) -> Iterator[None]:
    """Convert Polars' errors and panics to an InputError that names the file."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = escape_control_characters(error)[:200]
        raise InputError(f"{file_name} is corrupt or truncated: {cause}") from error
