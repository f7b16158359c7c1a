import numpy as np
import pytest
from harness import assert_close_in_norm, normal
from onnx_models import model

import msir as ms
from msir.runtime.functions import fourier


def pairs(z):
    return np.stack([z.real, z.imag], -1).astype(np.float32)


@pytest.mark.parametrize("length", [1, 12, 523, 2 * 521, 1500, 2**13])
def test_a_transform_of_any_length(length):
    x = normal(2, 2, length)
    found = np.stack([y.asnumpy() for y in fourier.dft(*map(ms.Tensor, x))], -1)
    assert_close_in_norm(found, pairs(np.fft.fft(x[0].astype(np.float64) + 1j * x[1])))


@pytest.mark.slow
def test_a_free_length_is_compiled_once_for_each_power_of_two():
    text = "g (float[1, n, 1] x) => (float[] y) { y = DFT<onesided = 1>(x) }"
    net = ms.onnx.load(model(text, 17), backend="numpy")
    for length in (30, 31, 600, 777):
        x = normal(1, length, 1)
        assert_close_in_norm(net(x), pairs(np.fft.rfft(x[..., 0].astype(np.float64))))
    assert len(net.explain().splitlines()) == 2


@pytest.mark.parametrize("length", [6, 9])
def test_the_inverse_of_a_one_sided_spectrum(length):
    text = "g (float[2, 4, 2] x) => (float[] y) { y = DFT<onesided = 1, inverse = 1>(x, n) }"
    net, x = ms.onnx.load(model(text, 17, n=np.array(length)), backend="numpy"), normal(2, 4, 2)
    expected = np.fft.irfft(x.astype(np.float64) @ [1, 1j], length)
    assert_close_in_norm(net(x), expected[..., None].astype(np.float32))
