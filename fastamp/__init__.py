"""Sparse recovery by approximate message passing, with nothing to tune."""
