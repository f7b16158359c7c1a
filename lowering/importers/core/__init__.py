"""What all importers share. A format is a reader and a table of rules.

| Module | Its job |
|---|---|
| `graph` | The neutral graph, which a reader builds |
| `rules` | `Table`, whose rules are functions on Tensors, and helpers for rules |
| `walk` | `Walker`, which stages a graph node by node and keeps the nodes' names as locations |
| `network` | `Network`: a graph with its table, declared inputs and weights |
| `weights` | `lift_weights`, for formats that do not tell weights from other constants |
| `loops` | Counted and open loops that collect an output in each iteration |
| `random_keys` | A key for each random node, so that it can draw in a branch or a loop |
| `staging` | `to_module`: a Network as verified IR, with symbols for its free axes |
| `model_files` | What the commands ask of a model file |
| `files`, `schemas` | Protobuf files, their schemas, and data files beside a model |

To add a format:

1. Write a table. A rule takes a node's inputs by position and its attributes by name:

       TABLE = Table()

       @TABLE.rule("Tile", sizes=(1,))
       def tile(x: Tensor, repeats: Sizes) -> Tensor: ...

2. Write a reader, `read(path) -> Network`. Constructing the Network lists all the operators that
   the table lacks.
3. In `api/`, give the format a face. Its `load` is `msir.nn._imported.ImportedModel(read(path))`,
   and its `read_module(path, shapes, values)` is `staging.to_module(read(path), shapes, values)`.
4. Add the reader to `FORMATS` in `tools/formats.py`, and a section to `docs/models.md`.

A caller that compiles a graph in its own way calls `check_operators`, and then
`Walker(table).run_graph(graph, inputs)` inside `jit`.

Shape tensors need no help from a rule: `extents.tensor_of(x.shape)` holds Dims, indexing and
integer arithmetic fold them, and `sizes=` or `known=` gives them back as extents.
"""
