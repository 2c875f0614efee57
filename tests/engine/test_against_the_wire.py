import pytest

from tests.support.random_crews import compare_with_wire


@pytest.mark.parametrize("seed", range(40))
def test_graph_and_rehearsal_agree_with_the_requests_that_crewai_sends(seed):
    compare_with_wire(seed)
