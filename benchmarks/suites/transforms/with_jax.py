"""The workloads in JAX."""

import jax
import jax.numpy as jnp
from with_jax import runner

from suites.transforms import conv_layers, layers


def mlp(x, weights):
    for weight, bias in zip(weights[:-2:2], weights[1:-2:2]):
        x = jnp.tanh(weight @ x + bias)
    return weights[-2] @ x + weights[-1]


def example_gradients(draws, batch, *widths):
    def loss(weights, x, y):
        return ((mlp(x, weights) - y) ** 2).sum()

    function = jax.jit(jax.vmap(jax.grad(loss), (None, 0, 0)))
    inputs = draws.array(batch, widths[0]), draws.array(batch, widths[-1])
    arguments = jax.device_put((layers(draws, widths), *inputs))
    return lambda: jax.block_until_ready(function(*arguments))[0]


def clipped_conv_gradients(draws, batch, side, *channels):
    def loss(weights, x, y):
        x = x[None]
        for weight in weights[:2]:
            x = jax.nn.relu(jax.lax.conv_general_dilated(x, weight, (2, 2), [(1, 1)] * 2))
        return ((weights[2] @ x.reshape(-1) - y) ** 2).sum()

    def clipped(weights, x, y):
        flat = jnp.concatenate([g.reshape(-1) for g in jax.grad(loss)(weights, x, y)])
        return flat / jnp.sqrt(1 + (flat * flat).sum())

    def function(x, y, *weights):
        return jax.vmap(clipped, (None, 0, 0))(weights, x, y).sum(0)

    inputs = draws.array(batch, 1, side, side), draws.array(batch, 10)
    return runner(function, *inputs, *conv_layers(draws, side, *channels))


def jacobian(draws, transform, *widths):
    return runner(getattr(jax, transform)(mlp), draws.array(widths[0]), layers(draws, widths))


def hessian(draws, *widths):
    return runner(jax.jacfwd(jax.jacrev(mlp)), draws.array(widths[0]), layers(draws, widths))
