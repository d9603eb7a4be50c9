"""Sparse recovery by approximate message passing, with nothing to tune."""

__lazy_modules__ = ["fastamp", "fastamp.api", "fastamp.l1", "fastamp.priors", "fastamp.solver.watching"]

from fastamp import operators, theory
from fastamp.api import prepare, recover
from fastamp.channels import Channel, OneBit, Outliers
from fastamp.l1 import lasso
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
    "lasso",
    "operators",
    "prepare",
    "recover",
    "theory",
]
