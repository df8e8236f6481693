from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from sandbox import Sandbox, Unavailable


@pytest.hookimpl(tryfirst=True)  # before -m deselects
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.e2e)


@contextmanager
def sandbox_or_skip(**options) -> Iterator[Sandbox]:
    with ExitStack() as stack:
        try:
            started = stack.enter_context(Sandbox(**options))
        except Unavailable as error:
            pytest.skip(str(error))
        yield started


@pytest.fixture(scope="module")
def sandbox() -> Iterator[Sandbox]:
    with sandbox_or_skip() as started:
        yield started
