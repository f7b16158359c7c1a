"""Keys for random nodes.

Branches and loop bodies are pure, so a node cannot advance a stream where it stands. Instead, a
model draws one key for each random node as it starts. A node draws from its key, mixed with the
iteration numbers of the loops around it.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Array
from msir.lowering.importers.core.graph import Graph, Node, Ref, Weight, walk_nodes
from msir.lowering.importers.core.walk import Context
from msir.runtime.functions import random
from msir.runtime.tensor import Tensor

RANDOM_KEY = "msir.RandomKey"
"""The operator for which a table registers `new_key`."""
_ITERATIONS = "msir.iterations"


def add_keys(
    main: Graph,
    is_random: Callable[[Node], bool],
    take_seed: Callable[[Node], int | None],
    original: Callable[[Node], Hashable] = id,
) -> dict[str, Array]:
    """Give each random node the attribute `key`. Returns the states of the nodes that have seeds.

    `take_seed` removes a node's seed from its attributes. Nodes with one `original` share a key.
    """
    states, keys, numbers = {}, {}, dict[Hashable, int]()
    for node in filter(is_random, walk_nodes(main)):
        name = f"msir.random_state_{numbers.setdefault(original(node), len(numbers))}"
        if (seed := take_seed(node)) is not None:
            states[name] = np.asarray(np.random.default_rng(seed).integers(2**64, dtype=np.uint64))
        keys[name] = Node(RANDOM_KEY, [Weight(name)] * (name in states), [name])
        node.attributes = {**node.attributes, "key": Ref(name)}
    main.nodes = [*keys.values(), *main.nodes]
    return states


def new_key(state: Tensor | None = None) -> Tensor:
    return random.bits((), None if state is None else random.State(state))


def within(context: Context, iteration: Tensor) -> Context:
    """The context in which random nodes draw the numbers of this iteration of a loop."""
    values = context.walker.values
    inner = values.new_child({_ITERATIONS: (*values.get(_ITERATIONS, ()), iteration)})
    return Context(context.node, replace(context.walker, values=inner))


def stream(key: Tensor, context: Context) -> random.State:
    for iteration in context.walker.values.get(_ITERATIONS, ()):
        key = random.bits((), random.State(key ^ iteration.astype(t.U64)))
    return random.State(key.copy())
