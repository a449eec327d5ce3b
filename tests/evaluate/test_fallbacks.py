import numpy as np
import pytest

from shardcase.evaluate.fallbacks import FALLBACKS
from shardcase.evaluate.values import Unverified

IDS = np.array([[2, 0], [2, 1]])


def test_an_embedding_and_its_gradient_are_products_with_the_one_hot_matrix():
    generator = np.random.default_rng(0)
    table, slope = generator.normal(size=(4, 3)), generator.normal(size=(2, 2, 3))
    hot = FALLBACKS["OneHotExt"](IDS, 4, np.array(1), np.array(0), -1)
    assert hot[0].tolist() == [[0, 0, 1, 0], [1, 0, 0, 0]]
    assert FALLBACKS["Embedding"](IDS, table, None, None) == pytest.approx(hot @ table)
    sums = np.einsum("abv,abh->vh", hot, slope)
    gradient = FALLBACKS["EmbeddingDenseBackward"]
    assert gradient(slope, IDS, 4, None, False) == pytest.approx(sums)
    assert gradient(slope, IDS, 4, 0, True) == pytest.approx(sums * [[0], [1], [0.5], [1]])


def test_an_index_outside_the_table_is_not_counted_from_the_end():
    with pytest.raises(Unverified, match="out of range"):
        FALLBACKS["Embedding"](IDS - 1, np.ones((4, 3)), None, None)
