"""Importing this package adds the `poly` dialect and its passes to msir."""

from msir import passes
from msir_poly.dialect import POLY
from msir_poly.fusion import fuse_softplus
from msir_poly.lowering import convert_poly_to_ge
from msir_poly.optimise import poly_combine
from msir_poly.rules import polynomial
from msir_poly.vandermonde import VandermondeProduct

__all__ = ["VandermondeProduct", "polynomial"]

passes.register(POLY)
passes.register(poly_combine)
passes.register(convert_poly_to_ge)
passes.register(fuse_softplus)
