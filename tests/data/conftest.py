import pytest

from spacy_tmn.data.options import ReadOptions
from spacy_tmn.data.rows import read_rows


@pytest.fixture
def write(tmp_path):
    """Save text or bytes under a name, exactly as given."""

    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read():
    """Each row of a file as (text, label, ...)."""

    def read(path, **options):
        return [(row.text, *row.labels) for row in read_rows(path, ReadOptions(**options)).rows]

    return read
