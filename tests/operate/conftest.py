import pytest

from tests.support.rig import Rig


@pytest.fixture
def laptop(tmp_path):
    """A second machine."""
    rig = Rig(tmp_path / "laptop 电脑")
    rig.env["CC_LANGFUSE_HOSTNAME"] = "laptop"
    yield rig
    rig.close()
