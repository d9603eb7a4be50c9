"""Matrices that are applied without being stored."""

__lazy_modules__ = [
    "fastamp.operators.adjoint",
    "fastamp.operators.convert",
    "fastamp.operators.subsampled",
    "fastamp.operators.wavelet",
]

from fastamp.operators.adjoint import check_adjoint
from fastamp.operators.base import Operator
from fastamp.operators.convert import as_operator
from fastamp.operators.subsampled import SubsampledDCT, SubsampledFFT
from fastamp.operators.wavelet import Wavelet

__all__ = ["Operator", "SubsampledDCT", "SubsampledFFT", "Wavelet", "as_operator", "check_adjoint"]
