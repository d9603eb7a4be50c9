"""Scalar maths: each formula once, for every loop."""
