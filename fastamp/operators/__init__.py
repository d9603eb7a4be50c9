"""Matrices that are applied without being stored."""

__lazy_modules__ = [
    "fastamp.operators.adjoint",
    "fastamp.operators.convert",
    "fastamp.operators.convolution",
    "fastamp.operators.diagonal",
    "fastamp.operators.stack",
    "fastamp.operators.subsampled",
    "fastamp.operators.wavelet",
]

from fastamp.operators.adjoint import check_adjoint
from fastamp.operators.base import Operator
from fastamp.operators.convert import as_operator
from fastamp.operators.convolution import Convolution
from fastamp.operators.diagonal import Diagonal
from fastamp.operators.stack import hstack, vstack
from fastamp.operators.subsampled import SubsampledDCT, SubsampledFFT, SubsampledHadamard
from fastamp.operators.wavelet import Wavelet

__all__ = [
    "Convolution",
    "Diagonal",
    "Operator",
    "SubsampledDCT",
    "SubsampledFFT",
    "SubsampledHadamard",
    "Wavelet",
    "as_operator",
    "check_adjoint",
    "hstack",
    "vstack",
]
