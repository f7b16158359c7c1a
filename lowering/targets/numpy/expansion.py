"""Array expansion of private buffers, since here all the iterations of a kernel run at once."""

from xdsl.dialects.builtin import ModuleOp

from msir.dialects import loop
from msir.dialects.dtypes import buffer_type, spec_of
from msir.dialects.loop import Linear


def without_private_buffers(module: ModuleOp) -> ModuleOp:
    """`module`, or a copy in which each private buffer has a slice for each point of its kernel."""
    if not any(map(loop.private_buffers, loop.kernels(module))):
        return module
    module = module.clone()
    for kernel in loop.kernels(module):
        for private in loop.private_buffers(kernel):
            _expand(private, kernel)
    return module


def _expand(private: loop.Alloc, kernel: loop.Parallel) -> None:
    spec, parent = spec_of(private.result.type), kernel.parent_op()
    whole = loop.Alloc.of((), buffer_type(spec.reshaped((*kernel.extents, *spec.shape))))
    anchor = parent if isinstance(parent, loop.Streams) else kernel
    assert anchor.parent is not None
    anchor.parent.insert_op_before(whole, anchor)
    for user in [use.operation for use in private.result.uses]:
        user.operands[0] = whole.result
        if isinstance(user, loop.Access):
            user.subscripts = [*map(Linear.of, kernel.variables), *user.subscripts]
    kernel.body.erase_op(private)
