import jax.numpy as jnp
from with_jax import runner


def product(draws, dtype, rows, depth, columns):
    arrays = draws.array(rows, depth), draws.array(depth, columns)
    return runner(jnp.matmul, *(jnp.asarray(array, dtype) for array in arrays))


def layer(draws, dtype, rows, depth, columns):
    arrays = draws.array(rows, depth), draws.weight(columns, depth).T
    return runner(jnp.matmul, *(jnp.asarray(array, dtype) for array in arrays))
