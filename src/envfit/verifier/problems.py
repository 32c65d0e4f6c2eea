"""The sums that a GPU is given, and their answers, worked out here in double precision."""

import math
import random
from collections.abc import Sequence
from functools import cache
from operator import mul
from typing import Any, NamedTuple

# Of the largest answer. TF32 keeps 10 bits of each input, and errs by under a fifth of this.
TOLERANCE = 0.005
# Of plain gradient descent: enough for the loss to fall by many times the tolerance.
_RATE, _STEPS = 0.2, 5


class Problem(NamedTuple):
    # Nested lists. A convolution's are NCHW and OIHW, with stride 1 and no padding.
    inputs: tuple[Any, ...]
    expected: list[float]

    def fault(self, values: Sequence[float]) -> str | None:
        """What is wrong with a framework's answer."""
        total = len(self.expected)
        if len(values) != total:
            return f"It gave {len(values)} numbers in place of {total}."
        if broken := sum(not math.isfinite(value) for value in values):
            return f"{broken} of its {total} numbers are NaN or infinite."
        allowed = TOLERANCE * max(map(abs, self.expected))
        pairs = [(abs(a - b), a, b) for a, b in zip(values, self.expected, strict=True)]
        if wrong := [pair for pair in pairs if pair[0] > allowed]:
            _, got, right = max(wrong)
            return (
                f"{len(wrong)} of its {total} numbers are wrong: for example, {got:.4g} instead "
                f"of {right:.4g}."
            )
        return None


@cache
def problems() -> dict[str, Problem]:
    """By check. They are small, but big enough for cuBLAS and cuDNN to use tensor cores."""
    generator = random.Random(0)

    def array(size: int, *shape: int, scale: float = 1) -> list[Any]:
        return [
            array(*shape, scale=scale) if shape else generator.uniform(-scale, scale)
            for _ in range(size)
        ]

    left, right = array(128, 96), array(96, 64)
    images, filters = array(2, 8, 12, 16), array(16, 8, 3, 3)
    values = array(1024)
    others = array(1024)
    model = (array(4, 4, 6, 6), array(4, 4), array(8, 4, 3, 3, scale=0.2), array(128, 4, scale=0.1))
    # The compiler's check comes last: it may be a known limit, and an error can spoil the context.
    return {
        "matmul": Problem((left, right), _matmul(left, right)),
        "convolution": Problem((images, filters), _convolution(images, filters)),
        "elementwise": Problem(
            (values, others), [max(a, 0) * b + a for a, b in zip(values, others, strict=True)]
        ),
        "training": Problem((*model, _RATE, _STEPS), losses(*model, _RATE, _STEPS)),
        "kernel": Problem((values,), [math.sin(x) * x + math.exp(x) for x in values]),
    }


def _matmul(left: list[Any], right: list[Any]) -> list[float]:
    columns = list(zip(*right, strict=True))
    return [sum(map(mul, row, column)) for row in left for column in columns]


def _patches(image: list[Any], size: int) -> list[list[float]]:
    return [
        [v for channel in image for row in channel[y : y + size] for v in row[x : x + size]]
        for y in range(len(image[0]) - size + 1)
        for x in range(len(image[0][0]) - size + 1)
    ]


def _flat(filters: list[Any]) -> list[list[float]]:
    return [[w for channel in one for row in channel for w in row] for one in filters]


def _convolution(images: list[Any], filters: list[Any]) -> list[float]:
    weights, size = _flat(filters), len(filters[0][0])
    each = (_patches(image, size) for image in images)
    return [sum(map(mul, one, patch)) for patches in each for one in weights for patch in patches]


def losses(
    images: list[Any],
    targets: list[Any],
    filters: list[Any],
    dense: list[Any],
    rate: float,
    steps: int,
) -> list[float]:
    """The mean squared error of `tanh(convolution) @ dense` before each step of descent.

    The convolution is there for its gradient, which cuDNN keeps in libraries of their own.
    """
    patches = [_patches(image, len(filters[0][0])) for image in images]
    count, found = len(targets) * len(targets[0]), []
    kernels, outputs = _flat(filters), [list(column) for column in zip(*dense, strict=True)]
    for _ in range(steps):
        loss, next_kernels, next_outputs = 0.0, list(kernels), list(outputs)
        for own, target in zip(patches, targets, strict=True):
            hidden = [math.tanh(sum(map(mul, one, patch))) for one in kernels for patch in own]
            errors = [sum(map(mul, hidden, w)) - y for w, y in zip(outputs, target, strict=True)]
            loss += sum(map(mul, errors, errors)) / count
            moves = [-rate * 2 * error / count for error in errors]
            for at, move in enumerate(moves):
                next_outputs[at] = _moved(next_outputs[at], hidden, move)
            for at, row in enumerate(zip(*outputs, strict=True)):
                kernel, place = divmod(at, len(own))
                move = sum(map(mul, moves, row)) * (1 - hidden[at] ** 2)
                next_kernels[kernel] = _moved(next_kernels[kernel], own[place], move)
        found.append(loss)
        kernels, outputs = next_kernels, next_outputs
    return found


def _moved(weights: list[float], direction: list[float], distance: float) -> list[float]:
    return [w + distance * d for w, d in zip(weights, direction, strict=True)]
