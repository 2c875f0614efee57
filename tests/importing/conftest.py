import json

import pytest

from tests.importing import scenarios, tracers
from tests.importing.differential import traced_and_recorded


@pytest.fixture(scope="session")
def survey_spans(tmp_path_factory):
    """One run of a five-task crew under OpenInference, as OTLP's JSON."""
    file = tmp_path_factory.mktemp("spans") / "survey.json"
    traced_and_recorded(scenarios.survey, tracers.openinference, file)
    return file.read_text("utf-8")


@pytest.fixture
def spans(survey_spans):
    """The spans of three such runs, a minute apart, in the order that they ended."""
    return [span for number in range(3) for span in tracers.as_later_run(json.loads(survey_spans), number)]
