"""Sparse recovery by approximate message passing, with nothing to tune."""

__lazy_modules__ = ["fastamp.api", "fastamp.priors", "fastamp.solver.watching"]

from fastamp import operators
from fastamp.api import prepare, recover
from fastamp.channels import Channel, OneBit, Outliers
from fastamp.priors import BernoulliGaussian, GaussianMixture, Prior
from fastamp.result import ConvergenceWarning, Result
from fastamp.solver.watching import Step

__all__ = [
    "BernoulliGaussian",
    "Channel",
    "ConvergenceWarning",
    "GaussianMixture",
    "OneBit",
    "Outliers",
    "Prior",
    "Result",
    "Step",
    "operators",
    "prepare",
    "recover",
]
