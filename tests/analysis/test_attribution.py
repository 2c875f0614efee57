import random

from crewviz.analysis.attribution.authorship import after_edit
from crewviz.analysis.attribution.pieces import Piece, cut, joined, search

OLD = Piece("", "task", "old")
EDITOR = Piece("", "callback", "editor", 0)


def scraps(chance, most):
    return "".join(chance.choices(["a", "b ", "\n", "-----", " tide ", "x" * 25], k=chance.randint(0, most)))


def test_pieces_always_join_to_the_text():
    chance = random.Random(1)
    for _ in range(2000):
        blocks = [[OLD.holding(scraps(chance, 3)) for _ in range(3)] for _ in range(3)]
        content = "".join(scraps(chance, 2) + joined(block) for block in blocks if chance.random() < 0.8).rstrip()
        known = [EDITOR.holding(scraps(chance, 2)) for _ in range(4)]
        assert joined(cut(content, blocks, lambda gap, known=known: search(gap, known))) == content
        assert joined(after_edit(blocks[0], content, EDITOR)) == content


def test_a_short_known_text_is_not_guessed_inside_unknown_text():
    assert [piece.kind for piece in search("tides and the tide at noon", [OLD.holding("tide")])] == ["unknown"]


def test_an_edit_in_two_places_credits_only_what_is_new():
    old = "Write about NAME for readers who live along the coast in PLACE today."
    pieces = after_edit([OLD.holding(old)], old.replace("NAME", "tides").replace("PLACE", "Skye"), EDITOR)
    assert [piece.text for piece in pieces if piece.kind == "callback"] == ["tides", "Skye"]
