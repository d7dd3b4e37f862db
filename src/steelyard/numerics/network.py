"""A small neural classifier: two ReLU layers, trained by AdamW with averaged weights."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from steelyard.numerics.arrays import Floats
from steelyard.numerics.compiled import compiled, inner
from steelyard.numerics.simd import WIDE, load_wide, repeat_wide, store, where_below

Singles = NDArray[np.float32]
#: The weights and the biases of each layer, in turn.
Layers = tuple[Singles, ...]


def network_scores(layers: Layers, X: Floats) -> Floats:
    """Class logits, in double precision."""
    for at in range(0, len(layers), 2):
        X = (np.maximum(X, 0) if at else X) @ layers[at].astype(float) + layers[at + 1]
    return X


def padded_layers(layers: Layers) -> Layers:
    """With idle units that fill each layer up to whole vectors, as `fast_scores` needs it."""
    singles = (x.astype(np.float32, order="C") for x in layers)
    return tuple(np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % WIDE)]) for x in singles)


def fast_scores(padded: Layers, X: Floats) -> Singles:
    """Class logits in single precision, then those of the idle units."""
    signal = np.ascontiguousarray(X, np.float32)
    for at in range(0, len(padded), 2):
        least = np.float32(0 if at + 2 < len(padded) else -np.inf)
        signal = _layer(signal, padded[at], padded[at + 1], least)
    return signal


@compiled
def _layer(signal: Singles, weights: Singles, biases: Singles, least: np.float32) -> Singles:
    """Every row is summed in one order. BLAS would round it by its place in the batch."""
    width, last, floor = len(biases), len(signal) - 1, repeat_wide(least)
    passed = np.empty((len(signal) + 3, width), np.float32)
    for i in range(0, len(signal), 4):  # Four rows share each load of the weights.
        x0, x1 = signal[i], signal[min(i + 1, last)]
        x2, x3 = signal[min(i + 2, last)], signal[min(i + 3, last)]
        for j in range(0, width, WIDE):
            sum0 = sum1 = sum2 = sum3 = load_wide(biases, j)
            for k in range(len(weights)):
                own = load_wide(weights, k * width + j)
                sum0 += own * repeat_wide(x0[k])
                sum1 += own * repeat_wide(x1[k])
                sum2 += own * repeat_wide(x2[k])
                sum3 += own * repeat_wide(x3[k])
            for row, total in enumerate((sum0, sum1, sum2, sum3)):
                store(passed, (i + row) * width + j, where_below(total, floor, floor, total))
    return passed[: len(signal)]


def train_network(
    X: NDArray[np.floating],
    codes: NDArray[np.integer],
    weights: NDArray[np.floating],
    n_classes: int,
    *,
    stops: Sequence[int],
    batch: int,
    seed: int,
    width: int = 64,
    rate: float = 3e-3,
    decay: float = 0.3,
    noise: float = 0.1,
) -> Iterator[Layers]:
    """Yield the running average of the weights after each count of steps in `stops`.

    `decay` pulls the weights toward 0, and `noise` is the deviation of what is added to the inputs.
    """
    rng = np.random.default_rng(seed)
    X = np.ascontiguousarray(X, dtype=np.float32)
    shapes: list[tuple[int, ...]] = []
    for n_inputs, n_units in pairwise([X.shape[1], width, width, n_classes]):
        shapes += [(n_inputs, n_units), (n_units,)]
    ends = np.cumsum([np.prod(shape) for shape in shapes])

    def layers(flat: Singles) -> Layers:
        return tuple(x.reshape(s) for x, s in zip(np.split(flat, ends[:-1]), shapes, strict=True))

    # The parameters, their gradient, Adam's two moments and the running average.
    state = np.zeros((5, ends[-1]), dtype=np.float32)
    current, gradient = layers(state[0]), layers(state[1])
    for matrix in current[:4:2]:
        matrix[:] = rng.normal(size=matrix.shape) / np.sqrt(len(matrix))
    current[4][:] = rng.normal(size=shapes[4]) * 0.1 / np.sqrt(width)
    current[5][:] = np.log((np.bincount(codes, weights, n_classes) + 0.5) / weights.sum())
    current[5][:] -= current[5].mean()
    jitter = (noise * rng.normal(size=(1021, X.shape[1]))).astype(np.float32)
    codes, weights = codes.astype(np.int64), weights.astype(np.float32)

    done = 0
    for stop in stops:
        needed = (stop - done) * batch
        order = np.concatenate([rng.permutation(len(X)) for _ in range(-(-needed // len(X)))])
        batches = order[:needed].reshape(-1, batch)
        _descend(X, jitter, codes, weights, batches, current, gradient, state, done, rate, decay)
        done = stop
        yield layers(state[4].copy())


@compiled(fastmath=True)
def _descend(
    X: Singles,
    jitter: Singles,
    codes: NDArray[np.int64],
    weights: Singles,
    batches: NDArray[np.int64],
    layers: Layers,
    gradients: Layers,
    state: Singles,
    steps_before: int,
    rate: float,
    decay: float,
) -> None:
    w1, b1, w2, b2, w3, b3 = layers
    gw1, gb1, gw2, gb2, gw3, gb3 = gradients
    n_steps, size = batches.shape
    inputs = np.empty((size, X.shape[1]), np.float32)
    for step in range(n_steps):
        for i in range(size):
            row, shake = X[batches[step, i]], jitter[(step * size + i) % len(jitter)]
            for j in range(len(row)):
                inputs[i, j] = row[j] + shake[j]
        first = np.dot(inputs, w1)
        _activate(first, b1)
        second = np.dot(first, w2)
        _activate(second, b2)
        error = np.dot(second, w3)
        _softmax_error(error, b3, codes, weights, batches[step], gb3)
        np.dot(second.T, error, gw3)
        back_second = np.dot(error, w3.T)
        _pass_back(back_second, second, gb2)
        np.dot(first.T, back_second, gw2)
        back_first = np.dot(back_second, w2.T)
        _pass_back(back_first, first, gb1)
        np.dot(inputs.T, back_first, gw1)
        _update(state, steps_before + step + 1, rate, decay)


@inner(fastmath=True)
def _activate(signal: Singles, biases: Singles) -> None:
    for i in range(len(signal)):
        for j in range(len(biases)):
            signal[i, j] = max(signal[i, j] + biases[j], np.float32(0))


@inner(fastmath=True)
def _pass_back(error: Singles, output: Singles, bias_gradient: Singles) -> None:
    for j in range(len(bias_gradient)):
        bias_gradient[j] = 0
    for i in range(len(error)):
        for j in range(len(bias_gradient)):
            error[i, j] *= np.float32(output[i, j] > 0)
            bias_gradient[j] += error[i, j]


@inner(fastmath=True)
def _softmax_error(
    logits: Singles,
    biases: Singles,
    codes: NDArray[np.int64],
    weights: Singles,
    rows: NDArray[np.int64],
    bias_gradient: Singles,
) -> None:
    """Turn the logits into the gradient of the batch's mean log loss."""
    for k in range(len(biases)):
        bias_gradient[k] = 0
    for i in range(len(rows)):
        top, total = np.float32(-1e30), np.float32(0)
        for k in range(len(biases)):
            top = max(top, logits[i, k] + biases[k])
        for k in range(len(biases)):
            # The floor keeps gradients clear of subnormal numbers, which are very slow.
            logits[i, k] = np.exp(max(logits[i, k] + biases[k] - top, np.float32(-16)))
            total += logits[i, k]
        for k in range(len(biases)):
            miss = logits[i, k] / total - (k == codes[rows[i]])
            logits[i, k] = miss * weights[rows[i]] / len(rows)
            bias_gradient[k] += logits[i, k]


@compiled(fastmath=True)
def _update(state: Singles, step: int, rate: float, decay: float) -> None:
    values, gradient, mean, square, average = state[0], state[1], state[2], state[3], state[4]
    single = np.float32
    stride = single(rate * np.sqrt(1 - 0.99**step) / (1 - 0.9**step))
    shrink, follow = single(1 - rate * decay), single(4 / (step + 3))
    for j in range(len(values)):
        slope = gradient[j] + single(1e-15)
        mean[j] += single(0.1) * (slope - mean[j])
        square[j] += single(0.01) * (slope * slope - square[j])
        values[j] = shrink * values[j] - stride * mean[j] / (np.sqrt(square[j]) + single(1e-7))
        average[j] += follow * (values[j] - average[j])
