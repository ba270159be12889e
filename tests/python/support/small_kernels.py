"""Kernels that the tests of several targets share."""

import math

import numpy as np

import ingot
from ingot import Buffer

Vector = Buffer[("n",), "float32"]
Matrix = Buffer[("n", "m"), "float32"]
RAMP = np.arange(2048, dtype=np.float32) ** 2


@ingot.kernel
def saxpy(a: float, x: Vector, y: Vector):
    for i in range(len(x)):
        y[i] = a * x[i] + y[i]


@ingot.kernel
def softmax(x: Matrix, y: Matrix):
    for i in ingot.parallel(len(x)):
        row = ingot.alloc_buffer(x.shape[1])
        largest = -math.inf
        for j in range(len(row)):
            if x[i, j] > largest:
                largest = x[i, j]
        total = 0.0
        for j in range(len(row)):
            row[j] += np.exp(x[i, j] - largest)
            total += row[j]
        for j in range(len(row)):
            y[i, j] = row[j] / total


def interpolated(table, position):
    below = np.clip(int(position), 0, len(table) - 2)
    return table[below] + (table[below + 1] - table[below]) * (position - np.float32(below))


@ingot.kernel
def Curve(x: Vector, y: Buffer["n - 1", "float32"]):
    for i in ingot.parallel(len(y)):
        y[i] = interpolated(RAMP, x[i]) * (0.5, 2.0)[i % 2] - np.copysign(1, x[i + 1])
