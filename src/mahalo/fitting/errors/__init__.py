"""Ways of being wrong, as components of the model, and the search for those that a table has."""

from mahalo.fitting.errors.base import Error, ErrorModel
from mahalo.fitting.errors.search import Explanation, explain

__all__ = ["Error", "ErrorModel", "Explanation", "explain"]
