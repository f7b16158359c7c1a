# RUN: ms-opt %s --entry f --arg 'tensor<2x3xf32>' -p to-ge --split-input-file --verify-diagnostics | filecheck %s
# ruff: noqa: F811

def f(x):
    return x @ x  # expected-error {{ValueError: MatMul needs equal inner dimensions}}

# -----

# CHECK: ge.Neg
def f(x):
    return -x
