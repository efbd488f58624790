import os

import pytest


class Marking:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.fixture
def marking(tmp_path):
    return Marking(tmp_path / "marker")
