from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from sandbox import Sandbox, UnavailableError, releases
from sandbox.kubernetes import ApiServer


@pytest.hookimpl(tryfirst=True)  # before -m deselects
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.e2e)


@contextmanager
def skip_if_unavailable() -> Iterator[None]:
    try:
        yield
    except UnavailableError as error:
        pytest.skip(str(error))


@contextmanager
def sandbox_or_skip(**options) -> Iterator[Sandbox]:
    with skip_if_unavailable(), Sandbox(**options) as started:
        yield started


@pytest.fixture(scope="module")
def sandbox(request: pytest.FixtureRequest) -> Iterator[Sandbox]:
    """One for the module, with the arguments of its mark `sandbox` if it has one."""
    mark = request.node.get_closest_marker("sandbox")
    with sandbox_or_skip(**mark.kwargs if mark else {}) as started:
        yield started


@pytest.fixture(scope="module")
def server(sandbox: Sandbox) -> ApiServer:
    return sandbox.kubernetes


@pytest.fixture(scope="session")
def release_path(tmp_path_factory: pytest.TempPathFactory) -> Callable[[str], str]:
    """Returns the PYTHONPATH with which a stack runs the code of an earlier release."""

    def unpack(release: str) -> str:
        with skip_if_unavailable():
            return releases.python_path(release, tmp_path_factory.mktemp("release"))

    return unpack
