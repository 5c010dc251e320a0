import pytest

import bayes_ilite as bi


@pytest.fixture
def read(tmp_path):
    def reader(content, name="log.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return bi.read_log(path, **options)

    return reader
