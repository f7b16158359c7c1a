# RUN: ms-run %s | filecheck %s
"""The dialect in a program: 1 + 2x + 3x² at 0, 1 and 2, and its derivatives 2 + 6x and 6."""

from msir_poly import polynomial

import msir as ms
from msir import passes


def f(x):
    return polynomial(x, [1.0, 2.0]) + polynomial(x, [0.0, 0.0, 3.0])


x = ms.Tensor([0.0, 1.0, 2.0])
for function in (f, ms.grad(f), ms.grad(ms.grad(f))):
    print(function(x).asnumpy().tolist(), ms.jit(function)(x).asnumpy().tolist())
# CHECK:      [1.0, 6.0, 17.0] [1.0, 6.0, 17.0]
# CHECK-NEXT: [2.0, 8.0, 14.0] [2.0, 8.0, 14.0]
# CHECK-NEXT: [6.0, 6.0, 6.0] [6.0, 6.0, 6.0]

# The sum becomes one polynomial before it is differentiated, so its derivative is one too.
slope = ms.jit(ms.grad(f), passes=[passes.at("forward", "poly-combine")])
print(passes.to_text(slope.lower(x).ge), slope(x).asnumpy().tolist())
# CHECK:     func.func @main
# CHECK:     poly.eval %{{.*}} [2.000000e+00, 6.000000e+00]
# CHECK-NOT: poly.eval
# CHECK:     [2.0, 8.0, 14.0]
