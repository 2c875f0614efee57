import pytest

import crewviz
from crewviz import InputError, forecast_chain


def totals(chain):
    return [trace["y"] for trace in chain._view["figure"]["data"][1::2]]


def test_every_point_is_the_forecast_of_a_chain_of_that_length():
    chain = crewviz.explore_chain(tasks=6, base_tokens=100, output_tokens=40, summary_after=3, summary_tokens=10)

    def expected(length):
        wirings = ({}, {"summary_after": {2: 10} if length > 3 else {}}, {"context": "previous"})
        return tuple(forecast_chain(100, [40] * length, **wiring).input_tokens for wiring in wirings)

    assert list(zip(*totals(chain), strict=True)) == [expected(length) for length in range(1, 7)]


def test_setting_an_attribute_redraws():
    chain = crewviz.explore_chain(tasks=5)
    assert totals(chain)[0][-1] == 9_000
    chain.output_tokens = 2_000
    assert totals(chain)[0][-1] == 24_000
    assert "$333" in chain._view["table"]


@pytest.mark.parametrize("setting", [{"tasks": 0}, {"output_tokens": "many"}, {"price": 3}, {"runs_per_day": None}])
def test_bad_settings_are_refused(setting):
    [(name, value)] = setting.items()
    with pytest.raises(InputError, match=name):
        crewviz.explore_chain(**setting)
    with pytest.raises(InputError, match=name):
        setattr(crewviz.explore_chain(), name, value)


def test_it_displays_as_a_picture_where_there_will_be_no_kernel(monkeypatch):
    monkeypatch.setenv("CREWVIZ_STATIC", "1")
    bundle, _ = crewviz.explore_chain()._repr_mimebundle_()
    assert set(bundle) == {"image/png", "text/plain"}
    assert bundle["image/png"].startswith(b"\x89PNG")
