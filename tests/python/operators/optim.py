"""One step of each optimiser. tests/parity follows whole trajectories through tallow.optim."""

import numpy as np

from .row import between, positive, real, refuses, row

STATE, GRAD, SQUARES = real(3, 4, 37).written(), real(3, 4, 37).constant(), positive(3, 4, 37)
PRIVATE = "it has no such function"
TAKE_LISTS = "_sgd_step", "_adam_step", "_radam_step"


def step(name, reference, *args, **options):
    def run(T, parameter, grad, *state, **options):
        tensors = parameter, grad, *state
        getattr(T._C, name)(*([t] if name in TAKE_LISTS else t for t in tensors), **options)
        return parameter, *state

    row(name, reference, *args, **options).via(run).covers(name).unlike_pytorch(everything=PRIVATE)


def sgd(p, g, velocity=None, *, lr, **options):
    g = (-g if options.get("maximize") else g) + options.get("weight_decay", 0) * p
    if velocity is None:
        return p - lr * g
    momentum, share = options["momentum"], 1 - options.get("dampening", 0)
    velocity = g if options.get("is_first") else momentum * velocity + share * g
    return p - lr * (g + momentum * velocity if options.get("nesterov") else velocity), velocity


def adam(p, g, mean, square, peak=None, *, step, lr, weight_decay=0, **options):
    g = -g if options.get("maximize") else g
    if options.get("decoupled_weight_decay"):
        p = p * (1 - lr * weight_decay)
    else:
        g = g + weight_decay * p
    mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g
    squares = [square] if peak is None else [square, np.maximum(peak, square)]
    divisor = np.sqrt(squares[-1] / (1 - 0.999**step)) + 1e-8
    return p - lr * mean / (1 - 0.9**step) / divisor, mean, *squares


step("_sgd_step", sgd, STATE, GRAD, lr=0.1, weight_decay=0.2, maximize=True)
step("_sgd_step", sgd, STATE, GRAD, STATE, lr=0.1, momentum=0.9, dampening=0.3)
step("_sgd_step", sgd, STATE, GRAD, STATE, lr=0.1, momentum=0.9, is_first=True)
step("_sgd_step", sgd, STATE, GRAD, STATE, lr=0.1, momentum=0.9, nesterov=True)

ADAM = STATE, GRAD, STATE, SQUARES.written()
step("_adam_step", adam, *ADAM, step=1, lr=0.5, weight_decay=0.2)
step("_adam_step", adam, *ADAM, step=900, lr=0.5, weight_decay=0.2, decoupled_weight_decay=True)
step("_adam_step", adam, *ADAM, SQUARES.written(), step=900, lr=0.5, amsgrad=True, maximize=True)
refuses(RuntimeError, "_sgd_step", [STATE], [real(3)], lr=0.1).saying(
    "needs the shape of param", by="SGD"
).unlike_pytorch(everything=PRIVATE)


def radam(p, g, mean, square, *, step, lr):
    mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g
    length = 1999 - 2 * step * 0.999**step / (1 - 0.999**step)
    scale = 1.0
    if length > 5:
        damping = (length - 4) * (length - 2) * 1999 / (1995 * 1997 * length)
        scale = np.sqrt(damping * (1 - 0.999**step)) / (np.sqrt(square) + 1e-8)
    return p - lr * scale * mean / (1 - 0.9**step), mean, square


def nadam(p, g, mean, square, product, *, step, lr):
    mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g
    now, then = (0.9 * (1 - 0.96 ** (0.004 * t) / 2) for t in (step, step + 1))
    ahead = (1 - now) * g / (1 - product * now) + then * mean / (1 - product * now * then)
    return (
        p - lr * ahead / (np.sqrt(square / (1 - 0.999**step)) + 1e-8),
        mean,
        square,
        product * now,
    )


def adamax(p, g, mean, peak, *, step, lr):
    mean, peak = 0.9 * mean + 0.1 * g, np.maximum(0.999 * peak, abs(g) + 1e-8)
    return p - lr * mean / peak / (1 - 0.9**step), mean, peak


def adadelta(p, g, square, moved, *, lr, maximize):
    g = -g if maximize else g
    square = 0.9 * square + 0.1 * g * g
    delta = g * np.sqrt((moved + 1e-6) / (square + 1e-6))
    return p - lr * delta, square, 0.9 * moved + 0.1 * delta * delta


def rmsprop(p, g, square, velocity=None, mean=None, *, lr, momentum=0, centered=False):
    square = 0.99 * square + 0.01 * g * g
    if not centered:
        return p - lr * g / (np.sqrt(square) + 1e-8), square
    mean = 0.99 * mean + 0.01 * g
    velocity = momentum * velocity + g / (np.sqrt(square - mean * mean) + 1e-8)
    return p - lr * velocity, square, velocity, mean


def adagrad(p, g, total, *, step, lr, lr_decay, weight_decay):
    g = g + weight_decay * p
    total = total + g * g
    return p - lr / (1 + (step - 1) * lr_decay) * g / (np.sqrt(total) + 1e-10), total


def rprop(p, g, previous, size, *, greatest_step):
    turned = g * previous < 0
    size = np.minimum(size * np.where(turned, 0.5, 1.2), greatest_step)
    return p - np.sign(g) * size * ~turned, g * ~turned, size


def lbfgs_direction(g, moves, changes, inverses, scale):
    inverse_hessian = scale * np.eye(len(g))
    for s, y, rho in zip(moves, changes, inverses, strict=True):
        shear = np.eye(len(g)) - rho * np.outer(s, y)
        inverse_hessian = shear @ inverse_hessian @ shear.T + rho * np.outer(s, s)
    return -inverse_hessian @ g


SIZES, SMALL = SQUARES.written(), between(-0.3, 0.3, 3, 4, 37).written()
step("_radam_step", radam, *ADAM, step=2, lr=0.5)
step("_radam_step", radam, *ADAM, step=900, lr=0.5)
step("_nadam_step", nadam, *ADAM, between(0.2, 0.4).written(), step=900, lr=0.5)
step("_adamax_step", adamax, *ADAM, step=9, lr=0.1)
step("_adadelta_step", adadelta, STATE, GRAD, SIZES, SIZES, lr=0.1, maximize=True)
step("_rmsprop_step", rmsprop, STATE, GRAD, SIZES, lr=0.1)
step(
    "_rmsprop_step", rmsprop, STATE, GRAD, SIZES, SMALL, SMALL, lr=0.1, momentum=0.5, centered=True
)
step("_adagrad_step", adagrad, STATE, GRAD, SIZES, step=3, lr=0.1, lr_decay=0.5, weight_decay=0.2)
step(
    "_rprop_step",
    rprop,
    SMALL,
    GRAD,
    STATE,
    between(0.01, 0.1, 3, 4, 37).written(),
    greatest_step=0.08,
)

VECTOR, NUMBER = real(9).constant(), between(0.1, 0.3).constant()
row(
    "_lbfgs_direction", lbfgs_direction, VECTOR, [VECTOR] * 2, [VECTOR] * 2, [NUMBER] * 2, 0.5
).only("float32", "float64").unlike_pytorch(everything=PRIVATE)
