import itertools

import numpy as np
import pytest

from evaluate.graphs import graph, model, node, run
from shardcase.evaluate.lockstep import Stalled
from shardcase.evaluate.pairing import paired
from shardcase.evaluate.values import Variable, read
from shardcase.graph.nodes import CALL, Monad, TensorType, Weight
from shardcase.protocol.comparison import Stall, Wait

PAIR = [np.float32([[1, -2], [3, 4]]), np.float32([[5, 6], [-7, 8]])]
SQUARE = TensorType((2, 2), "float32")


def collective(kind, *inputs, name="y", **attrs):
    return node(name, kind, *(inputs or ("x",)), group="hccl_world_group", **attrs)


def all_reduce(name, *ranks, reduction="sum", operand="x"):
    return collective("AllReduce", operand, name=name, group_rank_ids=ranks, op=reduction)


def lists(results):
    return [np.asarray(result).tolist() for result in results]


def stall(models, inputs=PAIR):
    with pytest.raises(Stalled) as raised:
        run(models, inputs)
    return raised.value.stall


@pytest.mark.parametrize(
    ("reduction", "expected"),
    [
        ("sum", [[6, 4], [-4, 12]]),
        ("max", [[5, 6], [3, 8]]),
        ("min", [[1, -2], [-7, 4]]),
        ("prod", [[5, -12], [-21, 32]]),
    ],
)
def test_reductions(reduction, expected):
    assert lists(run(model(all_reduce("y", reduction=reduction)), PAIR)) == [expected] * 2
    scatter = collective("ReduceScatter", op=reduction)
    assert lists(run(model(scatter), PAIR)) == [expected[:1], expected[1:]]


def test_all_gather_follows_the_order_of_the_group():
    results = run(model(collective("AllGather", group_rank_ids=(1, 0))), PAIR)
    assert lists(results) == [[[5, 6], [-7, 8], [1, -2], [3, 4]]] * 2


def test_groups_keep_apart():
    models = [model(all_reduce("y", rank % 2, rank % 2 + 2)) for rank in range(4)]
    assert lists(run(models, list(np.float32([1, 10, 100, 1000])))) == [101, 1010, 101, 1010]


def test_all_to_all():
    results = run(model(collective("AlltoAll", split_dim=1, concat_dim=0)), PAIR)
    assert lists(results) == [[[1], [3], [5], [-7]], [[-2], [4], [6], [8]]]


def test_broadcast():
    net = model(node("all", "MakeTuple", "x"), collective("Broadcast", "all", root_rank=1))
    assert lists(run(net, PAIR)) == [[[[5, 6], [-7, 8]]]] * 2


@pytest.mark.parametrize("ordered_sends", [True, False])
@pytest.mark.parametrize("ordered_receives", [True, False])
def test_tags_count_only_where_the_graph_leaves_the_order_open(ordered_sends, ordered_receives):
    after_send, after_receive = ["first"] * ordered_sends, ["second"] * ordered_receives
    sender = model(
        node("twice", "Add", "x", "x"),
        collective("Send", "x", name="first", dest_rank=1, sr_tag=0),
        collective("Send", "twice", *after_send, name="second", dest_rank=1, sr_tag=1),
    )
    receiver = model(
        collective("Receive", name="second", src_rank=0, sr_tag=1, type_=SQUARE),
        collective("Receive", *after_receive, name="first", src_rank=0, sr_tag=0, type_=SQUARE),
        node("both", "MakeTuple", "first", "second"),
    )
    pairing = paired([sender, receiver], [lambda _: (0, 1)] * 2)
    crossed = ordered_sends and ordered_receives
    sent = [[[1, -2], [3, 4]], [[2, -4], [6, 8]]]
    assert lists(run(list(pairing.models), PAIR)[1]) == (sent[::-1] if crossed else sent)
    assert pairing.order_is_open is not crossed


def test_a_receive_takes_the_next_send_whatever_its_tag():
    sender = model(collective("Send", dest_rank=1, sr_tag=3))
    receiver = model(collective("Receive", src_rank=0, sr_tag=7, type_=SQUARE))
    assert lists(run([sender, receiver], PAIR))[1] == PAIR[0].tolist()


def test_neighbor_exchange_in_a_ring():
    def rank(number):
        peers = {"send_rank_ids": [(number + 1) % 3], "recv_rank_ids": [(number - 1) % 3]}
        received = (TensorType((), "float32"),)
        exchange = collective("NeighborExchange", "all", type_=received, **peers)
        return model(node("all", "MakeTuple", "x"), exchange)

    inputs = list(np.float32([10, 11, 12]))
    assert lists(run([rank(0), rank(1), rank(2)], inputs)) == [[12], [10], [11]]


CLOCKWISE = ((-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1))
GRID = list(itertools.product(range(3), range(3)))


def halo_models(kind, top, bottom, left, right):
    """A 3 x 3 grid of ranks that each want these widths from their neighbours."""

    def rank(row, column):
        around = [(row + down, column + across) for down, across in CLOCKWISE]
        ids = [GRID.index(place) if place in GRID else -1 for place in around]
        lengths = [bottom, top, right, left], [top, bottom, left, right]
        sent, received = lengths[::-1] if kind.endswith("Grad") else lengths
        attrs = {"send_rank_ids": ids, "recv_rank_ids": ids}
        any_shape = TensorType((-1,) * 4, "float32")
        return model(collective(kind, type_=any_shape, send_lens=sent, recv_lens=received, **attrs))

    return [rank(*place) for place in GRID]


@pytest.mark.parametrize("widths", [(1, 1, 1, 1), (2, 1, 0, 3), (0, 0, 1, 2)])
def test_halos_are_the_surroundings_in_the_whole_image_and_gradients_go_back(widths):
    top, bottom, left, right = widths
    generator = np.random.default_rng(0)
    image = generator.integers(-9, 9, (1, 2, 9, 12)).astype("f")
    blocks = [np.s_[..., 3 * row : 3 * row + 3, 4 * at : 4 * at + 4] for row, at in GRID]
    windows = [
        np.s_[
            ...,
            max(3 * row - top, 0) : 3 * row + 3 + bottom,
            max(4 * at - left, 0) : 4 * at + 4 + right,
        ]
        for row, at in GRID
    ]
    padded = run(halo_models("NeighborExchangeV2", *widths), [image[block] for block in blocks])
    assert lists(padded) == lists(image[window] for window in windows)

    slopes = [generator.integers(-9, 9, item.shape).astype("f") for item in padded]
    total = np.zeros_like(image)
    for window, slope in zip(windows, slopes, strict=True):
        total[window] += slope
    returned = run(halo_models("NeighborExchangeV2Grad", *widths), slopes)
    assert lists(returned) == lists(total[block] for block in blocks)


def test_ranks_that_meet_in_opposite_orders_wait_forever():
    models = [
        model(all_reduce("a", 0, 1), all_reduce("c", 0, 2)),
        model(all_reduce("b", 1, 2), all_reduce("a", 0, 1)),
        model(all_reduce("c", 0, 2), all_reduce("b", 1, 2)),
    ]
    found = stall(models, [PAIR[0]] * 3)
    assert found.cause == "deadlock"
    waits = [(wait.ranks, wait.layer, wait.waits_for) for wait in found.waits]
    assert waits == [((0,), "a", (1,)), ((1,), "b", (2,)), ((2,), "c", (0,))]


def test_waiting_for_a_rank_that_has_finished():
    found = stall([model(all_reduce("y")), model(node("y", "Add", "x", "x"))])
    assert found == Stall("deadlock", (Wait((0,), "AllReduce", "y", (1,), "[2, 2], op sum"),), (1,))


def test_a_send_that_nobody_receives():
    found = stall([model(collective("Send", dest_rank=1, sr_tag=0)), model(node("y", "Load", "x"))])
    assert found == Stall("deadlock", (Wait((0,), "Send", "y", (1,)),), (1,))


@pytest.mark.parametrize(
    ("other", "inputs", "offers"),
    [
        (all_reduce("y"), [PAIR[0], PAIR[1][:1]], "[1, 2], op sum"),
        (all_reduce("y", reduction="max"), PAIR, "[2, 2], op max"),
        (collective("AllGather"), PAIR, "[2, 2]"),
    ],
)
def test_ranks_that_disagree(other, inputs, offers):
    found = stall([model(all_reduce("y")), model(other)], inputs)
    assert found.cause == "disagreement"
    assert [wait.offers for wait in found.waits] == ["[2, 2], op sum", offers]


def test_a_receive_of_another_shape():
    receive = collective("Receive", src_rank=0, sr_tag=0, type_=TensorType((4,), "float32"))
    found = stall([model(collective("Send", dest_rank=1, sr_tag=0)), model(receive)])
    assert [wait.offers for wait in found.waits] == ["[2, 2]", "room for float32 [4]"]


def test_a_result_that_the_graph_was_not_compiled_for():
    found = stall(model(collective("AllGather", type_=SQUARE)))
    assert (found.cause, found.waits[0].offers) == ("misfit", "[4, 2] in place of [2, 2]")


def test_load_is_a_snapshot_and_depend_hands_on_the_parameter():
    net = model(
        node("before", "Load", "p", "u"),
        node("later", "Depend", "p", "before"),
        node("write", "Assign", "later", "x", "u"),
        node("both", "MakeTuple", "before", "later"),
        parameters={"p": Weight("w", (2, 2), "float32")},
        u=Monad(),
    )
    variables = {"w": Variable(PAIR[1], "float32")}
    assert lists(run(net, PAIR[:1], variables)[0]) == lists(PAIR[::-1])
    assert read(variables["w"]).tolist() == PAIR[0].tolist()


@pytest.mark.parametrize(("condition", "expected"), [(True, [6, 6]), (False, [2, 4])])
def test_a_branch_sees_the_values_around_it_and_may_communicate(condition, expected):
    summed = graph(all_reduce("sum", operand="twice"), name="summed", inputs=())
    kept = graph(node("same", "Identity", "given"), name="kept", inputs=("given",))
    net = model(
        node("twice", "Add", "x", "x"),
        node("bound", "Partial", "kept", "twice"),
        node("branch", "Switch", "condition", "summed", "bound"),
        node("y", CALL, callee="branch"),
        functions=(summed, kept),
        condition=condition,
    )
    assert lists(run(net, list(np.float32([1, 2])))) == expected
