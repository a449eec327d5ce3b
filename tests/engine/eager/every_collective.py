"""A script for 4 ranks. It checks each collective against what MindSpore documents for it."""

import mindspore as ms
import numpy as np
from mindspore import mint, ops
from mindspore.communication import comm_func, create_group, get_rank, init
from mindspore.mint import distributed as dist

init()
RANK, SIZE = get_rank(), 4
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE
PAIR = [RANK % 2, RANK % 2 + 2]
SPLITS = [1, 2, 3, 2]
REDUCTIONS = {"sum": np.sum, "max": np.max, "min": np.min, "prod": np.prod}


def data(rank=RANK, rows=8):
    """Small whole numbers, so that every type holds their sums exactly."""
    return np.random.default_rng(rank).integers(1, 4, (rows, 3)).astype(np.float32)


ALL = np.stack([data(rank) for rank in range(SIZE)])
SLOPES = ALL[::-1] * 2


def tensor(values, dtype=ms.float32):
    return ms.Tensor(np.array(values), dtype)


def zeros(*shape, dtype=ms.float32):
    return tensor(np.zeros(shape), dtype)


def same(found, expected):
    if isinstance(found, tuple | list):
        found = np.concatenate([item.float().asnumpy() for item in found])
    else:
        found = found.float().asnumpy()
    assert found.shape == np.shape(expected), (found.shape, np.shape(expected))
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def part(values, sizes=(2, 2, 2, 2), rank=RANK):
    return np.split(values, np.cumsum(sizes))[rank]


def gradient(function, values, slope):
    return ms.grad(lambda x: (function(x) * tensor(slope)).sum())(tensor(values))


def in_place_reductions():
    for dtype in (ms.float32, ms.float16, ms.bfloat16, ms.int32):
        for op, reduce in REDUCTIONS.items():
            dist.all_reduce(x := tensor(data(), dtype), op)
            assert x.dtype == dtype
            same(x, reduce(ALL, 0))
    dist.reduce(x := tensor(data()), 2, "max")
    same(x, ALL.max(0) if RANK == 2 else data())
    dist.reduce_scatter_tensor(out := zeros(2, 3), tensor(data()))
    same(out, part(ALL.sum(0)))
    dist.reduce_scatter_tensor_uneven(out := zeros(SPLITS[RANK], 3), tensor(data()), SPLITS)
    same(out, part(ALL.sum(0), SPLITS))
    for sizes in ([2, 2, 2, 2], SPLITS):
        parts = [tensor(part(data(), sizes, rank)) for rank in range(SIZE)]
        dist.reduce_scatter(out := zeros(sizes[RANK], 3), parts, "min")
        same(out, part(ALL.min(0), sizes))


def in_place_gathers_and_scatters():
    whole = np.concatenate(ALL)
    dist.all_gather_into_tensor(out := zeros(32, 3), tensor(data()))
    same(out, whole)
    dist.all_gather_into_tensor_uneven(out := zeros(8, 3), tensor(part(data(0), SPLITS)), SPLITS)
    same(out, data(0))
    for sizes in ([2, 2, 2, 2], SPLITS):
        dist.all_gather(outs := [zeros(n, 3) for n in sizes], tensor(part(data(0), sizes)))
        same(outs, data(0))
    dist.gather(tensor(data()), outs := [zeros(8, 3) for _ in ALL], 1)
    same(outs, whole * (RANK == 1))
    dist.distributed.gather_into_tensor(out := zeros(32, 3), tensor(data()), 3)
    same(out, whole * (RANK == 3))
    dist.scatter(out := zeros(8, 3), [tensor(values + RANK) for values in ALL], 1)
    same(out, data() + 1)
    dist.distributed.scatter_tensor(out := zeros(2, 3), tensor(data()), 2)
    same(out, part(data(2)))
    dist.broadcast(x := tensor(data()), 3)
    same(x, data(3))
    dist.barrier()


def all_to_all():
    even = np.concatenate([part(values) for values in ALL])
    uneven = np.concatenate([part(values, SPLITS) for values in ALL])
    rows = SPLITS[RANK]
    dist.all_to_all_single(out := zeros(8, 3), tensor(data()))
    same(out, even)
    dist.all_to_all_single(out := zeros(4 * rows, 3), tensor(data()), [rows] * 4, SPLITS)
    same(out, uneven)
    parts = [tensor(part(data(), SPLITS, rank)) for rank in range(SIZE)]
    dist.all_to_all(outs := [zeros(rows, 3) for _ in ALL], parts)
    same(outs, uneven)
    same(comm_func.all_to_all_with_output_shape([(rows, 3)] * 4, parts)[0], uneven)
    if hasattr(comm_func, "all_to_all_v_c"):
        comm_func.all_to_all_v_c(out := zeros(4 * rows, 3), tensor(data()), SPLITS * 4)
        same(out, uneven)

    def single(x):
        return comm_func.all_to_all_single_with_output_shape((8, 3), x)[0]

    same(single(tensor(data())), even)
    same(gradient(single, data(), SLOPES[RANK]), np.concatenate([part(it) for it in SLOPES]))

    swap = ops.AlltoAll(4, 0, 1)
    same(swap(tensor(data())), np.concatenate([part(values) for values in ALL], 1))
    wide = [slope.reshape(2, 12) for slope in SLOPES]
    expected = np.concatenate([np.split(slope, 4, 1)[RANK] for slope in wide])
    same(gradient(swap, data(), wide[RANK]), expected)

    back = np.concatenate([np.full(3 * n, rank + 1.0) for rank, n in enumerate(SPLITS)])
    forms = [lambda x: ops.AlltoAllV(block_size=3)(x, SPLITS, [rows] * 4)]
    if hasattr(ops, "AlltoAllVC"):
        forms.append(lambda x: ops.AlltoAllVC(block_size=3)(x, SPLITS * 4))
    for form in forms:
        same(form(tensor(data().ravel())), uneven.ravel())
        same(gradient(form, data().ravel(), np.full(uneven.size, RANK + 1.0)), back)


def returning_collectives_and_their_gradients():
    total = SLOPES.sum(0)
    for op, reduce in REDUCTIONS.items():
        result = reduce(ALL, 0)
        expected = {"sum": total, "prod": total * result / data()}.get(
            op, total * (data() == result)
        )
        for form in (ops.AllReduce(op), lambda x, op=op: comm_func.all_reduce(x, op)[0]):
            same(form(tensor(data())), result)
            same(gradient(form, data(), SLOPES[RANK]), expected)
    for form in (ops.AllGather(), lambda x: comm_func.all_gather_into_tensor(x)[0]):
        same(form(tensor(part(data(0)))), data(0))
        same(gradient(form, part(data(0)), SLOPES[RANK]), part(total))
    for form in (ops.ReduceScatter(), lambda x: comm_func.reduce_scatter_tensor(x)[0]):
        same(form(tensor(data())), part(ALL.sum(0)))
        same(gradient(form, data(), part(SLOPES[0])), SLOPES[0])
    half = comm_func.all_reduce(tensor(data(), ms.bfloat16))[0]
    assert half.dtype == ms.bfloat16
    same(half, ALL.sum(0))

    flat, slopes = ALL[:, :, 0], SLOPES[:, :, 0]
    same(ops.AllGatherV()(tensor(part(flat[0], SPLITS)), SPLITS), flat[0])
    found = gradient(lambda x: ops.AllGatherV()(x, SPLITS), part(flat[0], SPLITS), slopes[RANK])
    same(found, part(slopes.sum(0), SPLITS))
    same(ops.ReduceScatterV()(tensor(flat[RANK]), SPLITS), part(flat.sum(0), SPLITS))
    found = gradient(lambda x: ops.ReduceScatterV()(x, SPLITS), flat[RANK], part(slopes[0], SPLITS))
    same(found, slopes[0])


def rooted_primitives_and_their_gradients():
    same(comm_func.broadcast(tensor(data()), 2), data(2))
    same(gradient(lambda x: comm_func.broadcast(x, 2), data(), SLOPES[RANK]), SLOPES[RANK])
    same(comm_func.reduce(tensor(data()), 1), ALL.sum(0) if RANK == 1 else [0])
    same(gradient(ops.Reduce(1), data(), SLOPES[1] if RANK == 1 else [1]), SLOPES[1])
    same(comm_func.gather_into_tensor(tensor(part(data(0))), 3), data(0) if RANK == 3 else [0])
    found = gradient(ops.CollectiveGather(3), part(data()), SLOPES[0] if RANK == 3 else [1])
    same(found, part(SLOPES[0]))
    same(comm_func.scatter_tensor(tensor(data()), 2), part(data(2)))
    same(gradient(ops.CollectiveScatter(2), data(), part(SLOPES[0])), SLOPES[0] * (RANK == 2))
    comm_func.barrier()


def point_to_point():
    handles = [dist.isend(tensor(data()), NEXT), dist.irecv(out := zeros(8, 3), PREVIOUS)]
    for handle in handles:
        handle.wait()
    same(out, data(PREVIOUS))
    batch = [dist.P2POp("isend", tensor(data()), PREVIOUS), dist.P2POp("irecv", out, NEXT)]
    for handle in dist.batch_isend_irecv(batch):
        handle.wait()
    same(out, data(NEXT))
    receive = comm_func.P2POp("irecv", (8, 3), PREVIOUS, recv_dtype=ms.float32)
    batch = [comm_func.P2POp("isend", tensor(data()), NEXT), receive]
    same(comm_func.batch_isend_irecv(batch)[1], data(PREVIOUS))
    if RANK % 2:
        dist.recv(out := zeros(8, 3, dtype=ms.bfloat16), PREVIOUS)
        same(out, data(PREVIOUS))
        same(comm_func.recv(zeros(8, 3), PREVIOUS), data(PREVIOUS))
        receiver = ops.Receive(0, PREVIOUS, [8, 3], ms.float32)
        same(receiver(), data(PREVIOUS))
        gradient(receiver, 0.0, SLOPES[RANK])
    else:
        dist.send(tensor(data(), ms.bfloat16), NEXT)
        comm_func.send(tensor(data()), NEXT)
        ops.Send(0, NEXT)(tensor(data()))
        same(gradient(ops.Send(0, NEXT), data(), 1.0), SLOPES[NEXT])


def groups():
    group = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])][RANK % 2]
    other = dist.new_group([1 - RANK % 2, 3 - RANK % 2])
    assert (dist.get_rank(group), dist.get_world_size(group)) == (RANK // 2, 2)
    assert (dist.get_rank(other), dist.get_process_group_ranks(group)) == (-1, PAIR)
    dist.broadcast(x := tensor(data()), PAIR[1], group)
    same(x, data(PAIR[1]))
    dist.reduce(x := tensor(data()), PAIR[1], group=group)
    same(x, ALL[PAIR].sum(0) if PAIR[1] == RANK else data())
    if PAIR[0] == RANK:
        dist.send(tensor(data()), PAIR[1], group)
    else:
        dist.recv(x, PAIR[0], group)
        same(x, data(PAIR[0]))
    create_group(f"pair_{RANK % 2}", PAIR)
    same(ops.AllGather(f"pair_{RANK % 2}")(tensor(data())), np.concatenate(ALL[PAIR]))


def objects():
    dist.all_gather_object(found := [None] * SIZE, {"rank": "x" * RANK})
    assert found == [{"rank": "x" * rank} for rank in range(SIZE)]
    dist.broadcast_object_list(found := [RANK, str(RANK)], 2)
    assert found == [2, "2"]
    dist.gather_object(RANK * 10, found := [None] * SIZE, 1)
    assert found == ([0, 10, 20, 30] if RANK == 1 else [None] * SIZE)
    dist.scatter_object_list(found := [None], ["a", "bb", "ccc", "dddd"], 0)
    assert found == ["abcd"[RANK] * (RANK + 1)]


def waiting():
    first = dist.all_reduce(x := tensor(data()), async_op=True)
    result, second = comm_func.all_gather_into_tensor(tensor(data()), async_op=True)
    same(x, data())
    assert np.isnan(result.asnumpy()).all()
    second.wait()  # the earlier collective of the group has then ended too
    same(x, ALL.sum(0))
    same(result, np.concatenate(ALL))
    first.wait()
    dist.all_reduce(x := tensor(data()), async_op=True)
    ms.runtime.synchronize()
    same(x, ALL.sum(0))


def views_and_gradients_of_writes():
    flat = mint.zeros(48)
    dist.all_gather_into_tensor(flat[24:].view(8, 3), tensor(part(data(0))))
    same(flat, np.concatenate([np.zeros(24), data(0).ravel()]))

    def reduced_in_place(x):
        dist.all_reduce(y := x * 2)
        return y

    same(gradient(reduced_in_place, data(), SLOPES[RANK]), 2 * SLOPES[RANK])


in_place_reductions()
in_place_gathers_and_scatters()
all_to_all()
returning_collectives_and_their_gradients()
rooted_primitives_and_their_gradients()
point_to_point()
groups()
objects()
waiting()
views_and_gradients_of_writes()
