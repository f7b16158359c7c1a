"""`apply-pdl`"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.transforms.dead_code_elimination import is_trivially_dead
from xdsl.utils.exceptions import InterpretationError

from msir.dialects.diagnostics import hint, refusal
from msir.dialects.locations import locate, positions
from msir.dialects.text import new_context, parse
from msir.dialects.verifier import InvalidIR

_MOST_REWRITES_OF_ONE_OP = 1000


@dataclass(frozen=True)
class ApplyPdl(ModulePass):
    """Apply rewrites that are written in MLIR's pattern language, PDL, until none matches.

    The patterns are those of `pdl_file`, or else of the module, from which they are then removed.
    xDSL interprets them. New ops get the location of the op that matched, and dead ops are erased.

    Before:

        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %minus = ge.Neg(x = %x) : tensor<2xf32>
          %y = ge.Neg(x = %minus) : tensor<2xf32>
          func.return %y : tensor<2xf32>
        }
        pdl.pattern : benefit(1) {
          %type = pdl.type
          %x = pdl.operand
          %inner = pdl.operation "ge.Neg"(%x : !pdl.value) -> (%type : !pdl.type)
          %minus = pdl.result 0 of %inner
          %outer = pdl.operation "ge.Neg"(%minus : !pdl.value) -> (%type : !pdl.type)
          pdl.rewrite %outer {
            pdl.replace %outer with (%x : !pdl.value)
          }
        }

    After:

        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          func.return %x : tensor<2xf32>
        }
    """

    name = "apply-pdl"

    pdl_file: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # These are slow to import, and few compilations need them.
        from xdsl.dialects import pdl
        from xdsl.interpreters.pdl import PDLRewritePattern

        source = op if self.pdl_file is None else _read(self.pdl_file)
        found = [each for each in source.walk() if isinstance(each, pdl.PatternOp)]
        if not found:
            error = ValueError(f"{self.pdl_file or 'the module'} has no pdl.pattern to apply")
            raise refusal(error, 'name a file of patterns with apply-pdl{pdl_file="FILE"}')
        found.sort(key=lambda pattern: -pattern.benefit.value.data)
        for pattern in found:
            pattern.detach()
        context, rules = new_context(), []
        for pattern in ModuleOp([*found]).ops:
            rewrite = pattern.regions[0].block.last_op
            if not (isinstance(rewrite, pdl.RewriteOp) and rewrite.root and rewrite.body.blocks):
                message = "a pdl.pattern must end in a pdl.rewrite that has a root and a body"
                raise locate(refusal(NotImplementedError(message)), pattern.location)
            rules.append((pattern, PDLRewritePattern(rewrite, context)))
        PatternRewriteWalker(_FirstMatch(rules)).rewrite_module(op)


def _read(path: str) -> ModuleOp:
    try:
        return parse(Path(path).read_text(encoding="utf-8-sig"), path)
    except UnicodeDecodeError:
        raise refusal(ValueError(f"{path} must be saved as UTF-8")) from None
    except (OSError, InvalidIR) as error:
        # The fault is in the file, and not in the module that the pass was given.
        raise refusal(error) from None


class _FirstMatch(RewritePattern):
    def __init__(self, rules: Sequence[tuple[Operation, RewritePattern]]) -> None:
        self._rules = rules
        self._depths: dict[Operation, int] = {}
        """How many rewrites have led to each new op."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (block := op.parent) is None:
            return
        if is_trivially_dead(op):
            rewriter.erase(op)
            return
        previous, following = op.prev_op, op.next_op
        for pattern, rule in self._rules:
            try:
                rule.match_and_rewrite(op, rewriter)
            except (AssertionError, InterpretationError) as error:
                # xDSL asserts that a pattern keeps to the part of PDL that it implements.
                reason = f": {error}" if str(error) else ""
                failure = NotImplementedError(f"xDSL cannot interpret this pattern{reason}")
                raise locate(refusal(failure), pattern.location) from error
            if rewriter.has_done_action:
                depth = self._depths.pop(op, 0) + 1
                if depth > _MOST_REWRITES_OF_ONE_OP:
                    tried = [f"it last matched at {at}" for at in positions(op.location)[:1]]
                    endless = refusal(RuntimeError("this pattern does not converge"))
                    raise locate(hint(endless, *tried), pattern.location)
                new = previous.next_op if previous else block.first_op
                while new is not None and new is not following:
                    new.location, self._depths[new], new = op.location, depth, new.next_op
                return
