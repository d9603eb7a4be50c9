"""Matrices that are applied without being stored."""
