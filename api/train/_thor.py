"""What programs that may train with THOR call, whichever optimizer they chose."""

from typing import Any

from msir.train.model import Model

__all__ = ["ConvertModelUtils"]


class ConvertModelUtils:
    @staticmethod
    def convert_to_thor_model(model: Model, network: Any, *args: Any, **kwargs: Any) -> Model:
        """MindSpore converts only a Model whose optimizer is `nn.thor`, which msir refuses."""
        return model
