import pytest

import crewviz
from tests.support.support_desk import FAULTS, Desk
from tests.support.wire import Wire

PLANTED = dict(zip((3, 6, 10, 13, 15, 18, 20), FAULTS, strict=True))


@pytest.fixture(scope="session")
def day(tmp_path_factory):
    """A folder of 24 recordings, with one of each fault."""
    wire, folder = Wire(), tmp_path_factory.mktemp("day")
    desk = Desk(wire)
    for number in range(24):
        desk.record(100 + number, PLANTED.get(number)).save(folder / f"run-{23 - number:02}.json")
    wire.close()
    return folder


@pytest.fixture(scope="session")
def runs(day):
    return crewviz.load_runs(day)


@pytest.fixture
def planted():
    return PLANTED
