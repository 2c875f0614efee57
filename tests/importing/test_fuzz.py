import json

import pytest

from tests.importing import scenarios, tracers
from tests.importing.differential import traced_and_recorded
from tests.importing.fuzzing import opens_or_says_why


@pytest.mark.parametrize(
    ("scenario", "tracer"), [(scenarios.survey, tracers.openinference), (scenarios.guarded, tracers.crewai_own)]
)
def test_a_damaged_export_opens_or_says_why(scenario, tracer, tmp_path):
    traced_and_recorded(scenario, tracer, tmp_path / "whole.json")
    document = json.loads((tmp_path / "whole.json").read_text("utf-8"))
    assert {opens_or_says_why(document, seed, tmp_path) for seed in range(40)} == {True, False}
