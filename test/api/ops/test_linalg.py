"""Factorizations against LAPACK, and their gradients against central differences."""

import numpy as np
import pytest

import msir as ms
from msir import ops


def matrices(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


HARD = {
    "tall": matrices(2, 9, 5),
    "wide": matrices(4, 7),
    "rank 2": matrices(6, 2) @ matrices(2, 6),
    "zeros": np.zeros((3, 2)),
    "identity": np.eye(3),
    "column": matrices(3, 1),
    "huge": matrices(3, 3) * 1e200,
    "graded": matrices(5, 5) * 10.0 ** -np.arange(0, 15, 3),
}


both_algorithms = pytest.mark.parametrize(
    "prepare", [lambda function: function, pytest.param(ms.jit, marks=pytest.mark.slow)]
)


@both_algorithms
@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("full", [False, True])
def test_the_singular_vectors_are_orthonormal_and_rebuild_the_matrix(name, full, prepare):
    a = HARD[name]
    s, u, v = (factor.asnumpy() for factor in prepare(lambda a: ops.svd(a, full))(ms.Tensor(a)))
    wanted_u, wanted_s, wanted_vt = np.linalg.svd(a, full)
    tolerance, count = 1e-13 * np.abs(a).max(), s.shape[-1]
    assert (u.shape, v.mT.shape) == (wanted_u.shape, wanted_vt.shape)
    np.testing.assert_allclose(s, wanted_s, 0, tolerance)
    np.testing.assert_allclose(
        u[..., :count] * s[..., None, :] @ v[..., :count].mT, a, 0, tolerance
    )
    for basis in (u, v):
        assert np.abs(basis.mT @ basis - np.eye(basis.shape[-1])).max() < 1e-13


def test_eager_and_compiled_singular_vectors_have_the_same_signs():
    a = ms.Tensor(HARD["tall"])
    for eager, compiled in zip(ops.svd(a), ms.jit(lambda a: ops.svd(a), backend="numpy")(a)):
        np.testing.assert_allclose(compiled.asnumpy(), eager.asnumpy(), 0, 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tall", "wide", "zeros", "identity", "column", "huge"])
@pytest.mark.parametrize("mode", ["reduced", "complete"])
def test_qr_has_lapacks_signs(name, mode):
    factors = ms.jit(lambda a: ops.qr(a, mode))(ms.Tensor(HARD[name]))
    for found, wanted in zip(factors, np.linalg.qr(HARD[name], mode)):
        np.testing.assert_allclose(found.asnumpy(), wanted, 0, 1e-13 * np.abs(wanted).max())


def test_elimination_pivots():
    det, inverse = (
        ms.jit(f, backend="numpy") for f in (lambda a: ops.det(a), lambda a: ops.inverse(a))
    )
    a = np.array([[[0, 1], [1, 0]], [[1e-20, 1], [1, 1]], [[1, 2], [2, 4]]])
    np.testing.assert_allclose(det(ms.Tensor(a)).asnumpy(), [-1, -1, 0])
    np.testing.assert_allclose(inverse(ms.Tensor(a[:2])).asnumpy(), np.linalg.inv(a[:2]), 0, 1e-15)


def rebuilt(a):
    s, u, v = ops.svd(a)
    return (u * s[..., None, :] ** 2) @ v.swapaxes(-1, -2)


DIFFERENTIATED = {
    "inverse": (lambda a: ops.inverse(a), (2, 3, 3)),
    "det": (lambda a: ops.det(a), (2, 3, 3)),
    "cholesky": (lambda a: ops.cholesky(a @ a.T), (3, 4)),
    "cholesky_solve": (lambda a: ops.cholesky_solve(a[:, 3:], a[:, :3]), (3, 4)),
    "tall qr": (lambda a: ops.concat(ops.qr(a)), (4, 3)),
    "wide qr": (lambda a: ops.concat(ops.qr(a), 1), (2, 4)),
    "tall svd": (rebuilt, (2, 4, 3)),
    "wide svd": (rebuilt, (2, 3)),
    "lstsq": (lambda a: ops.lstsq(a[:, :2], a[:, 2:]), (4, 3)),
}


@pytest.mark.parametrize("name", DIFFERENTIATED)
@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_gradients(name, compiled):
    function, shape = DIFFERENTIATED[name]
    a, direction = ms.Tensor(matrices(*shape)), ms.Tensor(matrices(*shape, seed=1))
    weights = ms.Tensor(matrices(*function(a).shape, seed=2))

    def total(a):
        return (function(a) * weights).sum()

    gradient = ms.jit(ms.grad(total)) if compiled else ms.grad(total)
    slope = (total(a + direction * 1e-6) - total(a - direction * 1e-6)) / 2e-6
    assert float((gradient(a) * direction).sum()) == pytest.approx(float(slope), rel=1e-6)


def test_equal_singular_values_have_a_gradient():
    gradient = ms.grad(lambda a: ops.norm(a, "nuc"))(ops.eye(3))
    assert gradient.tolist() == np.eye(3).tolist()


@pytest.mark.parametrize(
    ("function", "rows", "cause"),
    [
        (ops.inverse, [[1, 2], [2, 4]], "singular"),
        (ops.cholesky, [[1, 2], [2, 1]], "positive definite"),
        (ops.cholesky, [[4, 3], [2, 5]], "symmetric"),
        (lambda a: ops.lstsq(a, a), [[1, 2], [2, 4], [3, 6]], "full rank"),
        (ops.det, [[1, 2]], "square matrices"),
    ],
)
def test_a_matrix_without_an_answer_is_refused(function, rows, cause):
    with pytest.raises(ValueError, match=cause):
        function(ms.Tensor(rows, ms.float32))


def test_the_parts_of_complex_numbers():
    z = ops.Complex()(ms.Tensor([3.0, 0.0]), ms.Tensor([4.0, -2.0]))
    assert z.dtype is ms.complex64
    assert ops.view_as_real(ops.conj(z)).tolist() == [[3, -4], [0, 2]]
    assert (ops.Real()(z).tolist(), ops.Imag()(z).tolist()) == ([3, 0], [4, -2])
    assert ops.polar(ops.ComplexAbs()(z), ops.angle(z)).tolist() == pytest.approx(
        [3 + 4j, -2j], 1e-6
    )
