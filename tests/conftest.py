import signal

import pytest
from hypothesis import settings

from tests.rigs.site import Site

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Started in the background, pytest and all that it starts would ignore the signal that tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)
