import sys

import pytest

import zoo
from tools.serving import launch


@pytest.fixture(scope="session")
def exported(shipped, tmp_path_factory):
    return zoo.export(shipped, tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="session")
def stand_in():
    if sys.platform != "linux":
        pytest.skip("The stand-in server loads TensorFlow's Linux libraries")
    return launch.stand_in


@pytest.fixture(scope="session", params=["stand-in", "real"])
def url(request, exported):
    if request.param == "real" and not launch.REAL_SERVER:
        pytest.skip("tensorflow_model_server is not on PATH")
    serve = launch.real if request.param == "real" else request.getfixturevalue("stand_in")
    with serve(exported) as address:
        yield address
