"""One bounded sample of a table, and one robust account of its columns."""

from mahalo.sketch.profile import Profile
from mahalo.sketch.sketch import Sketch

__all__ = ["Profile", "Sketch"]
