import pytest

from running import append


@pytest.fixture
def log(tmp_path):
    """Adds lines to one file, and gives its path."""

    def grow(lines=()):
        append(tmp_path / "app.log", "".join(f"{line}\n" for line in lines))
        return tmp_path / "app.log"

    return grow
