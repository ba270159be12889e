"""Language models, with text in and text out. It needs the extra `ingot-compiler[serve]`."""

from ingot.generate._model import LanguageModel, ModelOptions
from ingot.generate._request import Piece, Settings

__all__ = ["LanguageModel", "ModelOptions", "Piece", "Settings"]
