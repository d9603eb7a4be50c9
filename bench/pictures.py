"""Pictures: fastamp's error and time beside PyLops' FISTA at its best penalty.

python bench/pictures.py            the two problems of imaging.py, with times
python bench/pictures.py masks      other pictures and operators, at 256 x 256
"""

import argparse
from functools import partial

import numpy as np
import pylops
import pywt
import scipy.sparse

import fastamp
from cases import nmse_db, observe
from fastamp import operators as ops
from imaging import imaging
from measure import interleaved

# The penalties on |x|_1, beside |y - A x|^2 / 2, that suit the truth best among powers of sqrt(2).
PENALTIES = {"single-pixel": 2.83, "mri": 1.41}


def picture(name, side):
    """One of PyWavelets' photographs, shrunk by averaging, or a phantom of ellipses."""
    if name != "phantom":
        return getattr(pywt.data, name)().reshape(side, 512 // side, side, -1).mean((1, 3))
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    ellipses = [
        (250, 0.7, 0.9, 0, 0),
        (-200, 0.65, 0.85, 0, 0),
        (-50, 0.1, 0.3, 0.2, 0),
        (30, 0.2, 0.25, -0.2, 0.3),
    ]
    return sum(v * (((x - p) / a) ** 2 + ((y - q) / b) ** 2 < 1) for v, a, b, p, q in ellipses).astype(float)


def camera(kind, shape, rng):
    """An operator on pictures of this shape."""
    axes = np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij")
    radius, draw = np.linalg.norm(axes, axis=0), rng.random(shape)
    rows = draw[(slice(None), *[slice(1)] * (len(shape) - 1))]
    lines = ops.SubsampledFFT(shape, (rows < 0.22) | (abs(axes[0]) < 0.04))
    match kind:
        case "single-pixel":
            return ops.SubsampledDCT(shape, draw < 0.3, rng.choice([-1.0, 1.0], shape))
        case "hadamard":
            return ops.SubsampledHadamard(shape, draw < 0.3, rng.choice([-1.0, 1.0], shape))
        case "variable-density":
            return ops.SubsampledFFT(shape, draw < (1 - radius / radius.max()) ** 6 + 0.205)
        case "centre":
            return ops.SubsampledFFT(shape, (radius < 0.08) | (draw < 0.1))
        case "lines":
            return lines
        case "radial":
            along = np.outer(np.exp(1j * np.pi * np.arange(40) / 40), np.arange(-shape[0], shape[0]) / 2)
            mask = np.zeros(shape, bool)
            mask[np.rint(along.real).astype(int), np.rint(along.imag).astype(int)] = True
            return ops.SubsampledFFT(shape, mask)
        case "coils":
            y, x = 2 * np.fft.fftshift(axes, axes=(1, 2))
            coils = [
                np.exp(-(abs(x + 1j * y - p) ** 2) / 1.5 + 1j * (p * (y + 1j * x)).real)
                for p in (1, 1j, -1, -1j)
            ]
            return ops.vstack([lines @ ops.Diagonal(coil) for coil in coils])
        case "blur":
            return ops.Convolution(shape, np.fft.ifftn(np.exp(-2 * (1.5 * np.pi * radius) ** 2)).real)
        case "missing":
            return ops.as_operator(scipy.sparse.eye_array(draw.size, format="csr")[draw.ravel() < 0.5])


def problem(kind, image, seed=0, snr_db=40):
    rng, W = np.random.default_rng(seed), ops.Wavelet(image.shape)
    return observe(rng, camera(kind, image.shape, rng) @ W, W.H @ image.ravel(), snr_db, W=W)


def fista(A, y, penalty, step=1.0, real=True):
    """200 iterations. The real part of the gradient keeps x real, as fastamp's `real` does."""
    backward = (lambda s: A.rmatvec(s).real) if real else A.rmatvec
    operator = pylops.FunctionOperator(A.matvec, backward, *A.shape, dtype=A.dtype)
    start = np.zeros(A.shape[1], float if real else complex)
    return pylops.optimization.sparsity.fista(operator, y, start, 200, eps=2 * penalty, alpha=step, tol=0)[0]


def best_fista_db(case, real=True):
    """The error at the power of two that suits the truth best, found by walking downhill."""
    A, v = case.A, np.random.default_rng(0).standard_normal(len(case.x))
    for _ in range(15):
        v = A.rmatvec(A.matvec(v / np.linalg.norm(v)))
        v = v.real if real else v
    step, errors, best = 0.97 / np.linalg.norm(v), {}, 0
    while untried := {best - 1, best, best + 1} - errors.keys():
        for power in untried:
            x = fista(A, case.y, 2.0**power, step, real)
            errors[power] = nmse_db(case.structure["W"] @ x, case.structure["W"] @ case.x)
        best = min(errors, key=errors.get)
    return errors[best]


def native(kind, case):
    """The operator of a problem of imaging.py, in fastamp's own terms."""
    mask = case.structure["mask"]
    if kind == "mri":
        return ops.SubsampledFFT(mask.shape, mask) @ ops.Wavelet(mask.shape)
    return ops.SubsampledDCT(mask.shape, mask, case.structure["signs"]) @ ops.Wavelet(mask.shape)


def race(kind):
    case, found = imaging(kind), {}
    A = native(kind, case)
    solvers = {
        "fastamp": lambda: fastamp.recover(A, case.y, real=True).x,
        "FISTA": partial(fista, case.A, case.y, PENALTIES[kind]),
    }
    solvers["fastamp"]()
    times = interleaved({name: lambda n=name: found.update({n: solvers[n]()}) for name in solvers}, 1)
    cells = (f"{name} {nmse_db(found[name], case.x):.1f} dB in {times[name]:.3f} s" for name in solvers)
    print(f"{kind:13}", *cells, f"{times['FISTA'] / times['fastamp']:.0f} times faster", sep="   ")


MASKS = {
    "hadamard": "ascent",
    "variable-density": "phantom",
    "centre": "aero",
    "lines": "camera",
    "radial": "phantom",
    "coils": "camera",
    "blur": "camera",
    "missing": "aero",
}


def compare(kind):
    case = problem(kind, picture(MASKS[kind], 256))
    result = fastamp.recover(case.A, case.y, real=True)
    print(
        f"{kind:17} {MASKS[kind]:8} FISTA {best_fista_db(case):.1f} dB"
        f"   fastamp {nmse_db(result.x, case.x):.1f} dB"
        f"   noise_var {result.noise_var / case.noise_var:.2f}"
        f"   x_var {result.x_var.sum() / np.sum((result.x - case.x) ** 2):.2f}   {result.status}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", choices=["masks", *PENALTIES, *MASKS], metavar="NAME")
    names = parser.parse_args().names
    masks = "masks" in names or any(name in MASKS for name in names)
    for kind in [name for name in names if name != "masks"] or (MASKS if masks else PENALTIES):
        (compare if kind in MASKS else race)(kind)


if __name__ == "__main__":
    main()
