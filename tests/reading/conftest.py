from datetime import UTC, datetime

import pytest


@pytest.fixture
def session(rig):
    """A transcript whose rows lie a second apart."""
    return rig.transcript(start=datetime(2026, 12, 1, 9, tzinfo=UTC))
