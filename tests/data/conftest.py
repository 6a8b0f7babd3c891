import pytest

from relspace.errors import IN_COMMAND


@pytest.fixture(autouse=True, scope="module")
def settings_named_as_flags():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(IN_COMMAND, "1")
        yield
