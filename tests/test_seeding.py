import importlib

from hypothesis import given, settings
from hypothesis import strategies as st


def drawn():
    texts = []

    @settings(max_examples=500)
    @given(st.text())
    def draw(text):
        texts.append(text)

    draw()
    return texts


def test_a_property_test_draws_the_same_examples_whatever_is_imported(
    tmp_path_factory, monkeypatch
):
    before = drawn()
    folder = tmp_path_factory.mktemp("source")
    (folder / "many_literals.py").write_text(repr([f"word {n}" for n in range(50)]))
    monkeypatch.syspath_prepend(folder)
    importlib.import_module("many_literals")
    assert drawn() == before
