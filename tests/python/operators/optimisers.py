"""One step of each optimiser. tests/parity follows whole trajectories through tallow.optim."""

import numpy as np

from .row import positive, real, refuses, row

STATE, GRAD, SQUARES = real(3, 4, 37).written(), real(3, 4, 37).constant(), positive(3, 4, 37)
PRIVATE = "it has no such function"


def step(name, reference, *args, **options):
    def run(T, parameter, grad, *state, **options):
        getattr(T._C, name)(parameter, grad, *state, **options)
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
refuses(RuntimeError, "_sgd_step", STATE, real(3), lr=0.1).unlike_pytorch(everything=PRIVATE)
