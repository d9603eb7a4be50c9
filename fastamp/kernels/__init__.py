"""Compiled loops, and the scalar maths that they share."""
