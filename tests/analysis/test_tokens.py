import inspect

import pytest
from tiktoken_ext import openai_public

from crewviz.analysis import tokens


def test_the_vocabulary_and_its_split_are_the_ones_that_tiktoken_pins(monkeypatch):
    assert tokens.VOCABULARY_SHA256 in inspect.getsource(openai_public.o200k_base)
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *args, **kwargs: {})
    assert openai_public.o200k_base()["pat_str"] == tokens.SPLIT_PATTERN


def test_long_text_counts_the_same_in_chunks():
    text = "The tide's at 12:45,  or so.\n\n潮が満ちる。 " * 3000
    assert tokens.count_tokens(text) == len(tokens._encoding().encode_ordinary(text))


@pytest.mark.parametrize(
    ("text", "count"), [("", 0), ("hello world", 2), ("<|endoftext|>", 7), ("\ud800", 1), ("\0", 1)]
)
def test_odd_text_is_ordinary_text(text, count):
    assert tokens.count_tokens(text) == count


def test_a_million_spaces_do_not_overflow():
    assert tokens.count_tokens(" " * 1_000_000) == pytest.approx(1_000_000 / 128, rel=0.01)
