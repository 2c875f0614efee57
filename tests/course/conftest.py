"""Each lesson has a test file of its name, so that xdist can share the kernels out."""

import pytest

from tests.support.lessons import running_lesson


@pytest.fixture(scope="module")
def lesson(request, tmp_path_factory):
    name = request.path.stem.removeprefix("test_")
    with running_lesson(name, tmp_path_factory.mktemp(name)) as running:
        yield running
