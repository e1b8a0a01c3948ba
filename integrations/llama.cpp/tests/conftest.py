"""The tests need LLMDUMP_LLAMA_BUILD, LLMDUMP_TOOL, LLAMA_PREFIX and SMOLLM2_GGUF; .ci/steps/50-llama.sh sets them."""

from contextlib import ExitStack

import pytest
from runtime import Driver
from tiny_models import write_model


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left to .ci/full")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Makes a small model with random weights, of the named architecture."""
    folder = tmp_path_factory.mktemp("models")

    def path(architecture="llama"):
        file = folder / f"tiny {architecture}.gguf"
        if not file.exists():
            write_model(file, architecture)
        return file

    return path


@pytest.fixture
def start(tmp_path):
    """Starts a driver, in a folder of its own."""
    with ExitStack() as drivers:

        def start(model, *options, **settings):
            folder = tmp_path / str(len(list(tmp_path.iterdir())))
            folder.mkdir()
            driver = Driver(folder, model, options, **settings)
            drivers.callback(driver.stop)
            return driver

        yield start
