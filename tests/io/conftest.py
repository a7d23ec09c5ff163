from pathlib import Path

import pytest

from troth.io.readers import csv_reader, json_reader


@pytest.fixture
def write_input(tmp_path, monkeypatch):
    """Change to an empty working directory, and return a function that writes a file and returns its name."""
    monkeypatch.chdir(tmp_path)

    def write_content(content, name="in.csv"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write_content


@pytest.fixture(params=[False, True], ids=["one block", "tiny blocks"])
def any_block_size(request, monkeypatch):
    """Run a test with the default block size, and again with a block boundary after nearly every line."""
    if request.param:
        monkeypatch.setattr(csv_reader, "BLOCK_BYTES", 7)
        monkeypatch.setattr(json_reader, "BLOCK_BYTES", 7)
