"""The calls that users make."""

__lazy_modules__ = ["fastamp.solver.pictures", "fastamp.solver.sharded", "fastamp.solver.watching"]

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from fastamp import checks
from fastamp.channels import OneBit, Outliers
from fastamp.device import adopted, on_gpu, refuse
from fastamp.priors import BernoulliGaussian, GaussianMixture
from fastamp.result import ConvergenceWarning, Result
from fastamp.solver import policy
from fastamp.solver.pictures import basis
from fastamp.solver.posing import pose
from fastamp.solver.prepared import Prepared
from fastamp.solver.sharded import check_shardable
from fastamp.solver.task import Task
from fastamp.solver.watching import watching
from fastamp.solver.world import ALONE, Ranks

_METHODS = ("auto", "gamp", "vamp", "sbl")
_AUTOMATIC = GaussianMixture()
_REMEDIES = {
    "diverged": "The method does not suit this A",
    "stalled": "The iterates do not settle, so there may be too few measurements for this x",
    "ambiguous": "Several supports fit y, and x is their mean: see support_prob and x_var",
    "max_iter": "Raise max_iter",
    "failed": "A, the prior or the channel returned NaN or inf, so check it",
}


def recover(
    A: Any,
    y: Any,
    *,
    prior: Any = None,
    noise_var: Any = None,
    method: str = "auto",
    channel: Any = None,
    groups: Any = None,
    nonnegative: bool = False,
    real: bool = False,
    shared_support: bool = False,
    weights: Any = None,
    max_iter: int | None = None,
    callback: Callable[[Any], Any] | None = None,
    progress: bool = False,
    comm: Any = None,
) -> Result:
    """Recover a sparse x from y = A x + noise, learning its prior and the noise level from the data.

    Parameters
    ----------
    A : (M, N) array, sparse matrix or operator
        An operator is anything with `shape`, `matvec` and `rmatvec`. See also `prepare`.
    y : (M,) or (M, T) array
        The measurements, with one problem per column. If they are on a GPU, the solve runs there.
    prior : BernoulliGaussian, GaussianMixture or Prior, optional
        By default a mixture whose shape and order the data choose.
    noise_var : float or (T,) array, optional
        The noise variance, if it is known. With `weights` it is that of a measurement of weight 1.
    method : {"auto", "gamp", "vamp", "sbl"}
        "auto" tries the cheapest that suits A, and others where the data call for them.
    channel : OneBit, Outliers or Channel, optional
        How y arises from A x, if not by Gaussian noise.
    groups : (N,) array of labels, optional
        Each label gets its own prior. By default the subbands of a wavelet basis do.
    nonnegative : bool
        x is real and not negative.
    real : bool
        x is real, although A or y is complex.
    shared_support : bool
        The columns of x are zero in the same rows.
    weights : (M,) array, optional
        Each measurement's inverse noise variance, up to a factor. 0 drops it.
    max_iter : int, optional
        The most iterations that one method may take, by default 500.
    callback : callable, optional
        Called with a `Step` after each iteration. A true return value stops the run.
    progress : bool
        Show a progress bar.
    comm : mpi4py communicator, optional
        Every rank makes the same call with its own columns of A, and gets its part of x.

    Returns
    -------
    Result
        If a run does not settle, it holds the best iterate and a `ConvergenceWarning` is issued.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> A, x = rng.standard_normal((100, 200)), np.zeros(200)
    >>> x[[20, 50, 170]] = 3, -1, 2
    >>> result = recover(A, A @ x + 0.01 * rng.standard_normal(100))
    >>> np.flatnonzero(result.support_prob > 0.5), result.x[[20, 50, 170]].round(1)
    (array([ 20,  50, 170]), array([ 3., -1.,  2.]))
    """
    world, prior = ALONE if comm is None else Ranks(comm), _AUTOMATIC if prior is None else prior
    with world.together():
        _check_options(prior, method, channel, max_iter, callback, nonnegative or shared_support)
        if on_gpu(y := adopted(y, "y")):
            _check_gpu(prior, channel, world.size)
        if world.size > 1:
            flags = nonnegative, real, shared_support, groups is None, callback is None
            options = {"prior": prior, "method": method, "channel": channel, "max_iter": max_iter}
            check_shardable(
                world,
                noise_var=np.asarray(-1 if noise_var is None else noise_var),
                options=tuple(map(bool, flags)),
                **options,
            )
        if isinstance(channel, OneBit):
            y = checks.signs(y, weights)
        with np.errstate(all="ignore"):
            posed = pose(A, y, weights, groups, real or nonnegative, world)
            free = isinstance(prior, BernoulliGaussian | GaussianMixture) and not any(prior.means or ())
            if posed.y.dtype.kind == "c" and free and channel is None and not on_gpu(y):
                posed.straighten()
        _check_model(posed, prior, channel, nonnegative)
        if noise_var is not None:
            noise_var = checks.variances(noise_var, len(posed.y)) / posed.noise_factor

        watch = watching(posed, callback, progress) if callback or progress else nullcontext()
        with watch as monitor, np.errstate(all="ignore"):
            data = posed.A, posed.y, np.arange(len(posed.y)), posed.chunks
            model = prior, noise_var, channel, bool(nonnegative), bool(shared_support)
            task = Task(*data, *model, max_iter or 500, monitor, groups is not None)
            result = posed.result(policy.solve(task, method))
    warn_if_unsettled(result, method)
    return result


def prepare(A: Any) -> Prepared:
    """Wrap A so that calls of `recover` share the work on it: checks, norms, copies and factorisations.

    Parameters
    ----------
    A : array, sparse matrix or operator
        It must not be changed afterwards.

    Examples
    --------
    >>> A = np.random.default_rng(0).standard_normal((60, 100))
    >>> prepared = prepare(A)
    >>> [int(recover(prepared, A[:, j]).x.argmax()) for j in (3, 4)]
    [3, 4]
    """
    with np.errstate(all="ignore"):
        return Prepared.of(A)


def warn_if_unsettled(result: Result, method: str) -> None:
    statuses = [result.status] if isinstance(result.status, str) else result.status.tolist()
    if bad := [status for status in statuses if status in _REMEDIES]:
        which = "The run" if len(statuses) == 1 else f"{len(bad)} of {len(statuses)} columns"
        other = "" if method == "auto" or bad[0] in ("failed", "ambiguous") else '; try method="auto"'
        message = (
            f"{which} did not converge ({bad[0]}), and x is the best iterate. {_REMEDIES[bad[0]]}{other}."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def _check_options(
    prior: Any, method: Any, channel: Any, max_iter: Any, callback: Any, built_in: bool
) -> None:
    if method not in _METHODS:
        raise ValueError(f"method must be one of {', '.join(map(repr, _METHODS))}, not {method!r}")
    if not isinstance(prior, BernoulliGaussian | GaussianMixture):
        if isinstance(prior, type) or not hasattr(prior, "denoise"):
            raise TypeError(
                f"prior must be an object such as BernoulliGaussian(), or have `denoise`, not {prior!r}"
            )
        if built_in:
            raise ValueError("nonnegative and shared_support need a built-in prior: build them into your own")
    own = channel is not None and not isinstance(channel, OneBit | Outliers)
    if own and (isinstance(channel, type) or not hasattr(channel, "posterior")):
        raise TypeError(f"channel must be an object such as OneBit(), or have `posterior`, not {channel!r}")
    if max_iter is not None and not (isinstance(max_iter, int | np.integer) and max_iter >= 1):
        raise ValueError(f"max_iter must be a whole number of at least 1, not {max_iter!r}")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be callable, not {callback!r}")


def _check_gpu(prior: Any, channel: Any, ranks: int) -> None:
    for asked, what in (
        (channel is not None, "channel"),
        (not isinstance(prior, BernoulliGaussian | GaussianMixture), "a prior of your own"),
        (ranks > 1, "comm"),
    ):
        if asked:
            raise refuse(what)


def _check_model(posed: Any, prior: Any, channel: Any, nonnegative: bool) -> None:
    means = prior.means or () if isinstance(prior, BernoulliGaussian | GaussianMixture) else ()
    if posed.y.dtype.kind != "c" and any(mean.imag for mean in means):
        raise ValueError(f"prior has a complex mean, but x is real: {prior}")
    if nonnegative and any(mean.real < 0 for mean in means):
        raise ValueError(f"prior has a negative mean, but nonnegative is set: {prior}")
    if nonnegative and len(posed.offsets) > 2 and basis(posed.A.operator) is not None:
        raise ValueError(
            "nonnegative would apply to the wavelet coefficients, which have both signs in any picture: "
            "leave it out, and clip the picture afterwards"
        )
    if isinstance(channel, OneBit) and (posed.y.dtype.kind == "c" or posed.noise_factor != 1):
        raise ValueError("channel OneBit needs a real A: stack its real and imaginary parts, and their signs")
