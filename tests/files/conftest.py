import pytest

from mahalo.files.options import ReadOptions
from mahalo.files.read.table import open_table


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and open it."""

    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table([path], ReadOptions(**options))

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a small file take the path of a huge one: many blocks, and parsed on every pass."""
    monkeypatch.setattr("mahalo.files.read.text.BLOCK_CHARACTERS", 2000)
    monkeypatch.setattr("mahalo.files.read.table.CACHE_BYTES", 0)
    for module in ("columnar", "arrays", "images"):
        monkeypatch.setattr(f"mahalo.files.read.{module}.BATCH_CELLS", 100)
