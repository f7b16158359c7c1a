"""The base of the passes that are tuned for a `Target`."""

from dataclasses import dataclass, field, replace
from typing import Self

from xdsl.passes import ModulePass

from msir.lowering.targets.target import FEATURES, Target, host_target

_OPTIONS = ("bits", "registers", "l1_bytes", "l2_bytes", "features")


@dataclass(frozen=True)
class TargetPass(ModulePass):
    """A pass whose options describe the target. An option that is not given is the host's."""

    bits: int | None = field(default=None, kw_only=True)
    registers: int | None = field(default=None, kw_only=True)
    l1_bytes: int | None = field(default=None, kw_only=True)
    l2_bytes: int | None = field(default=None, kw_only=True)
    features: tuple[str, ...] | None = field(default=None, kw_only=True)

    @classmethod
    def on(cls, target: Target | None) -> Self:
        """This pass for `target`, or for the host."""
        return cls(**{name: getattr(target, name) for name in _OPTIONS}) if target else cls()

    @property
    def target(self) -> Target:
        given = {name: value for name in _OPTIONS if (value := getattr(self, name)) is not None}
        target = Target(**given) if len(given) == len(_OPTIONS) else replace(host_target(), **given)
        if target.bits not in (128, 256, 512) or not 8 <= target.registers <= 64:
            raise ValueError(f"{self.name} needs 128, 256 or 512 bits, and 8 to 64 registers")
        if min(target.l1_bytes, target.l2_bytes) < 1024:
            raise ValueError(f"{self.name} needs caches of at least 1024 bytes")
        if unknown := [name for name in target.features if name not in FEATURES]:
            raise ValueError(
                f"{self.name} has no feature {unknown[0]}; the features are {', '.join(FEATURES)}"
            )
        return target
