"""Vocabularies, and functions for `Dataset.map` on text."""

from typing import Any

from msir.common._names import submodule
from msir.dataset.text import _sequences, _strings, _tokenizers, _vocab
from msir.dataset.text._sequences import *
from msir.dataset.text._strings import *
from msir.dataset.text._tokenizers import *
from msir.dataset.text._vocab import *

__all__ = []
__all__ += _sequences.__all__
__all__ += _strings.__all__
__all__ += _tokenizers.__all__
__all__ += _vocab.__all__


def __getattr__(name: str) -> Any:
    return submodule(__name__, name, __all__)
