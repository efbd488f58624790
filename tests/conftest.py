from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    """The folder of real data, which is other people's and so lives outside the project."""
    if not SHARED.is_dir():
        pytest.skip("the real data is not at ../shared/data")
    return SHARED
