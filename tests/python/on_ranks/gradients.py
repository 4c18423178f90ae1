"""Each rank holds its gradients to those of one process that computes what all the ranks do."""

import gc
import threading
import time

import tallow
import tallow.distributed as dist
import tallow.distributed.nn.functional as across
from on_ranks import assert_close, values_of
from tallow import nn
from tallow.distributed import ReduceOp


def first_two_orders(losses_of, inputs):
    firsts = tallow.autograd.grad(losses_of(inputs), inputs, create_graph=True)
    seconds = tallow.autograd.grad(sum(g.sin().sum() for g in firsts), inputs)
    return firsts, seconds


def check_collectives_to_the_second_order(rank, size):
    last = size - 1
    combinations = {
        ReduceOp.SUM: lambda xs: xs.sum(0),
        ReduceOp.AVG: lambda xs: xs.mean(0),
        ReduceOp.PRODUCT: lambda xs: xs.prod(0),
        ReduceOp.MIN: lambda xs: xs.amin(0),
        ReduceOp.MAX: lambda xs: xs.amax(0),
    }
    cases = [
        (lambda x: across.broadcast(x, last), lambda xs, r: xs[last]),
        (lambda x: tallow.stack(across.all_gather(x)).cumsum(0), lambda xs, r: xs.cumsum(0)),
    ]
    for op, combine in combinations.items():
        cases += [
            (lambda x, op=op: across.all_reduce(x, op), lambda xs, r, f=combine: f(xs)),
            (
                lambda x, op=op: across.reduce(x, last, op),
                lambda xs, r, f=combine: f(xs) * (r == last),
            ),
        ]
    for collective, formula in cases:

        def own_loss(xs, collective=collective):
            return (collective(xs[0].t()) * xs[0].t() + rank).cos().sum()

        def all_losses(xs, formula=formula):
            stacked = tallow.stack([x.t() for x in xs])
            return sum((formula(stacked, r) * stacked[r] + r).cos().sum() for r in range(size))

        found = first_two_orders(own_loss, [values_of(rank, 2, 3).requires_grad_()])
        everyone = [values_of(r, 2, 3).requires_grad_() for r in range(size)]
        for actual, expected in zip(found, first_two_orders(all_losses, everyone), strict=True):
            assert_close(actual[0], expected[rank])


def check_only_the_root_need_require_grad(rank, size):
    x = values_of(rank, 3).requires_grad_(rank == 0)
    (across.broadcast(x, 0) * (rank + 1)).sum().backward()
    assert x.grad is None if rank else x.grad.tolist() == [size * (size + 1) / 2] * 3
    assert not across.all_reduce(x.detach()).requires_grad


def stages(count):
    tallow.manual_seed(0)
    return [nn.Sequential(nn.Linear(4, 4), nn.Tanh()).double() for _ in range(count)]


def check_a_ring_of_stages_with_several_batches_in_flight(rank, size):
    if size == 1:
        return
    batches = [values_of(n, 3, 4) for n in range(3)]
    whole = nn.Sequential(*stages(size))
    sum(whole(batch).square().sum() for batch in batches).backward()

    own, ends = stages(size)[rank], []
    for batch in batches:
        ends.append(dist.send(own(dist.recv(src=rank - 1) if rank else batch), (rank + 1) % size))
    if rank == 0:
        ends += [dist.recv(src=size - 1).square().sum() for _ in batches]
    sum(ends).backward()
    assert_close(own[0].weight.grad, whole[rank][0].weight.grad)


def check_gradients_find_their_message_in_any_order(rank, size):
    if rank == 0 and size > 1:
        xs = [values_of(n, 2).requires_grad_() for n in range(2)]
        sum(dist.send(x, 1) for x in xs).backward()
        assert [x.grad.tolist() for x in xs] == [[2, 2], [3, 3]]
    elif rank == 1:
        first, second = dist.recv(src=0), dist.recv()
        (first * 2).sum().backward()
        (second * 3).sum().backward()


class Blocked(tallow.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return None


def check_recv_is_never_pruned(rank, size):
    weight = tallow.tensor([2.0, 3.0], requires_grad=True)
    ends = [
        (lambda x: (x * weight).sum().backward(inputs=[weight]), [2, 3]),
        (lambda x: tallow.autograd.grad((x * weight).sum(), weight), [2, 3]),
        (lambda x: Blocked.apply(x).sum().backward(), [0, 0]),
    ]
    for end, expected in ends:
        if rank == 0 and size > 1:
            x = tallow.ones(2, requires_grad=True)
            dist.send(x, 1).backward()
            assert x.grad.tolist() == expected
        elif rank == 1:
            end(dist.recv(src=0))


def check_a_tensor_that_is_dropped_unused_holds_nobody_up(rank, size):
    if rank == 0 and size > 1:
        xs = [tallow.ones(2, requires_grad=True) for _ in range(3)]
        sum(dist.send(x, 1) for x in xs).backward()
        assert xs[0].grad is None and xs[1].grad is None and xs[2].grad.tolist() == [2, 2]
    elif rank == 1:
        dist.recv(src=0).exp()
        with tallow.no_grad():
            unrecorded = dist.recv(src=0)
        (dist.recv(src=0) + unrecorded).mul(2).sum().backward()


def check_a_sender_waits_for_a_thread_that_has_yet_to_use_the_tensor(rank, size):
    if rank == 0 and size > 1:
        x = tallow.ones(2, requires_grad=True)
        dist.send(x, 1).backward()
        assert x.grad.tolist() == [2, 2]
    elif rank == 1:
        received = dist.recv(src=0)
        threading.Timer(0.8, lambda: received.mul(2).sum().backward()).start()
    dist.barrier()


def check_a_token_need_not_be_used(rank, size):
    if rank == 0 and size > 1:
        for _ in range(2):
            dist.send(tallow.ones(2, requires_grad=True), 1)
    elif rank == 1:
        room = tallow.zeros(2)
        assert dist.recv(room) == 0 and (dist.recv(src=0) + room).tolist() == [2, 2]


def penalties_to_the_third_order(end, inputs):
    """Each order's loss is `end` and a function of the gradients of the order before."""
    found, loss = [], end
    for order in (1, 2, 3):
        found.append(tallow.autograd.grad(loss, inputs, create_graph=order < 3))
        loss = end + sum(grad.sin().sum() for grad in found[-1])
    return found


def check_messages_to_the_third_order(rank, size):
    if size == 1:
        return
    whole, own, x = nn.Sequential(*stages(size)), stages(size)[rank], values_of(0, 3, 4)
    expected = penalties_to_the_third_order(whole(x).square().sum(), [s[0].weight for s in whole])
    end = dist.send(own(dist.recv(src=rank - 1) if rank else x), (rank + 1) % size)
    if rank == 0:
        end = end + dist.recv(src=size - 1).square().sum()
    for actual, all_ranks in zip(
        penalties_to_the_third_order(end, [own[0].weight]), expected, strict=True
    ):
        assert_close(actual[0], all_ranks[rank], 1e-10)


def check_a_gradient_penalty_of_the_sender_reaches_the_receivers_weights(rank, size):
    if size == 1 or rank > 1:
        return
    for penalises in (True, False):
        whole, own = nn.Sequential(*stages(2)), stages(2)[rank]
        x = values_of(0, 3, 4).requires_grad_()
        for is_split in (False, True):
            start = dist.recv(src=0) if is_split and rank else x
            y = (own if is_split else whole)(start)
            end = dist.send(y, 1) if is_split and not rank else y.square().sum()
            (slope,) = tallow.autograd.grad(end, start, create_graph=True)
            (end + slope.square().sum() if penalises and start is x else end).backward()
        assert_close(own[0].weight.grad, whole[rank][0].weight.grad)


def check_the_graph_of_a_returned_gradient_is_freed(rank, size):
    if size == 1 or rank > 1:
        return

    def step():
        x = dist.recv(src=0) if rank else values_of(0, 100_000).requires_grad_()
        end = x.exp().sum() if rank else dist.send(x, 1)
        tallow.autograd.grad(end, x, create_graph=True)

    gc.collect()
    before = tallow.cpu.memory_allocated()
    for _ in range(3):
        step()
    if rank == 0:
        dist.send(tallow.ones(1), 1)
        while dist.recv(src=1).item() != 0:
            time.sleep(0.01)
        return
    dist.recv(src=0)
    for _ in range(3000):  # notices and messages may overtake each other
        if tallow.cpu.memory_allocated() <= before:
            break
        dist.send(tallow.ones(1), 0)
        time.sleep(0.01)
    dist.send(tallow.zeros(1), 0)
    assert tallow.cpu.memory_allocated() <= before


def check_a_message_needs_no_gradient(rank, size):
    if rank == 0 and size > 1:
        assert not dist.send(tallow.arange(6).view(2, 3).t(), 1, tag=3).requires_grad
    elif rank == 1:
        assert dist.recv(src=0, tag=3, device="cpu").tolist() == [[0, 3], [1, 4], [2, 5]]
