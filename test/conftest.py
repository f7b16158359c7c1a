import dataclasses
import os

import pytest

from msir.runtime.backends import NAMES
from msir.runtime.state import settings


@pytest.fixture(scope="session", autouse=True)
def private_code_cache(tmp_path_factory):
    os.environ["MSIR_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def restored_settings():
    saved = dataclasses.asdict(settings)
    yield
    vars(settings).update(saved)


@pytest.fixture(params=NAMES)
def backend(request):
    """Each back end in turn, as the default of the process."""
    settings.backend = request.param
    return request.param
