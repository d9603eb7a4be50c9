"""Pictures of a result. Matplotlib is imported at the first one."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from fastamp.extras import require

_MOST_STEMS = 3000  # beyond this they merge into a block, and take seconds to draw
_MOST_CURVES = 50
_BINS = 61


def has_screen() -> bool:
    """Whether Matplotlib can open a window."""
    backend = require("matplotlib.pyplot", "plot").get_backend()
    return require("matplotlib.backends", "plot").backend_registry.resolve_backend(backend)[1] is not None


def new_figure(height: float) -> Any:
    return require("matplotlib.pyplot", "plot").figure(figsize=(11, height), layout="constrained")


def draw_result(result: Any, column: int = 0, figure: Any = None) -> Any:
    """The estimate, the prior over it, and the run's history, for one column of a batch."""
    arrays = [result.x, result.x_var, result.support_prob]
    prior, title = result.prior, repr(result)
    columns = result.x.shape[1] if result.x.ndim == 2 else 1
    if not -columns <= column < columns:
        raise ValueError(f"column is {column}, but the result has {columns}")
    if result.x.ndim == 2:
        arrays = [array[:, column] for array in arrays]
        prior = prior[column] if isinstance(prior, list) else prior
        title += f", column {column}"
    x, x_var, active = (array.get() if hasattr(array, "get") else array for array in arrays)  # off the GPU

    figure = figure or new_figure(6.5)
    figure.suptitle(title)
    axes = figure.subplot_mosaic("EE;PC")
    _draw_estimate(axes["E"], x, x_var, active)
    _draw_prior(axes["P"], x, active, prior)
    _draw_history(axes["C"], result.history, column)
    return figure


def draw_recovery(pictures: dict[str, np.ndarray], result: Any) -> Any:
    """Titled grey pictures on the first one's scale, above the plots of a result."""
    figure = new_figure(10)
    top, bottom = figure.subfigures(2, height_ratios=(4, 6))
    first = next(iter(pictures.values()))
    for ax, (title, picture) in zip(top.subplots(1, len(pictures)), pictures.items(), strict=True):
        ax.imshow(picture, cmap="gray", vmin=first.min(), vmax=first.max())
        ax.set_title(title)
        ax.set_axis_off()
    draw_result(result, figure=bottom)
    return figure


def _draw_estimate(ax: Any, x: np.ndarray, x_var: np.ndarray, active: np.ndarray) -> None:
    values, label = (np.abs(x), "|x|") if np.iscomplexobj(x) else (x, "x")
    spread = 2 * np.sqrt(x_var)
    if len(x) <= _MOST_STEMS:
        on = active > 0.5
        ax.vlines(np.flatnonzero(on), 0, values[on], color="C0", alpha=0.25, linewidth=0.8)
        for chosen, name, colour, size in ((~on, "probably zero", "0.65", 1.5), (on, "active", "C0", 3)):
            where = np.flatnonzero(chosen)
            style = {"color": colour, "markersize": size, "elinewidth": 0.8, "label": name}
            ax.errorbar(where, values[where], spread[where], fmt="o", **style)
        ax.set_title("Estimate, with two standard deviations", loc="left")
    else:
        edges = np.linspace(0, len(x), 1001).astype(int)
        for margin, name, colour in ((spread, "with two standard deviations", "C1"), (0, "estimate", "C0")):
            low = np.minimum.reduceat(values - margin, edges[:-1])
            high = np.maximum.reduceat(values + margin, edges[:-1])
            ax.stairs(high, edges, baseline=low, fill=True, color=colour, label=name)
        ax.use_sticky_edges = False
        ax.set_title(f"Range of the estimate in each run of {len(x) / 1000:.0f} coefficients", loc="left")
    if knee := _knee(values[active > 0.5]):
        ax.set_yscale("symlog", linthresh=knee)
    ax.set(xlabel="index", ylabel=label)
    ax.margins(x=0.01)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize="small", borderpad=0)


def _draw_prior(ax: Any, x: np.ndarray, active: np.ndarray, prior: Any) -> None:
    """Both the data and the prior as shares per bin, which also shows components of zero variance."""
    is_complex = np.iscomplexobj(x)
    likely = active > 0.01
    weights = active[likely].astype(float)
    values = x.real[likely] / weights  # the mean given that it is not zero
    reach = 1.15 * np.abs(values).max(initial=0) or 1
    knee = _knee(values[weights > 0.5])
    if knee:
        edges = knee * np.sinh(np.linspace(-1, 1, _BINS + 1) * np.arcsinh(reach / knee))
        ax.set_xscale("symlog", linthresh=knee)
    else:
        edges = np.linspace(-reach, reach, _BINS + 1)
    one_sided = not is_complex and x.min() >= 0 < x.max()
    if one_sided:
        edges = np.append(0, edges[edges > 0])
    shares = np.histogram(values, edges, weights=weights)[0] / len(x)
    ax.stairs(shares, edges, fill=True, color="C0", alpha=0.5, label="estimate")

    priors = prior if isinstance(prior, dict) else {None: prior}
    mixtures = [(label, p) for label, p in priors.items() if _is_mixture(p)][:_MOST_CURVES]
    for i, (label, p) in enumerate(mixtures):
        deviation = np.sqrt(np.asarray(p.vars) / (2 if is_complex else 1)) + 1e-12 * reach
        below = ndtr((edges[:, None] - np.real(p.means)) / deviation)
        if one_sided:  # nonnegative=True cuts each component at zero
            below /= np.maximum(1 - below[0], 0.5)
        name = f"prior, {p.rate:.1%} active" if label is None else None if i else "prior of each group"
        ax.stairs(
            p.rate * np.diff(below @ p.weights),
            edges,
            color="C1",
            linewidth=1.5 if label is None else 0.7,
            label=name,
        )
    if len(mixtures) > 1 or knee:
        ax.set(yscale="log", ylim=(0.3 / len(x), 1))
    ax.set_title("Non-zero values" + (" and the learned prior" if mixtures else ""))
    ax.set(xlabel="real part of x" if is_complex else "x", ylabel="share of coefficients")
    ax.legend(fontsize="small")


def _draw_history(ax: Any, history: dict[str, np.ndarray], column: int) -> None:
    residual = np.asarray(history.get("residual", []), float)
    residual = residual if residual.ndim == 2 else residual[:, None]
    decibels = 10 * np.log10(np.where(residual > 0, residual, np.nan))
    iterations = np.arange(1, len(decibels) + 1)
    if residual.shape[1] > 1:
        ax.plot(iterations, decibels[:, :_MOST_CURVES], color="0.8", linewidth=0.7)[0].set_label(
            "other columns"
        )
        ax.legend(fontsize="small")
    ax.plot(iterations, decibels[:, column], "o-", markersize=3)
    ax.locator_params(axis="x", integer=True)
    ax.set(title="Convergence", xlabel="iteration", ylabel="unexplained share of y (dB)")


def _is_mixture(prior: Any) -> bool:
    """False for LASSO, for a user's prior, and where a y of zeros left the parameters unlearned."""
    return all(getattr(prior, name, None) is not None for name in ("rate", "weights", "means", "vars"))


def _knee(values: np.ndarray) -> float | None:
    """Where a logarithmic axis should take over, if a few large values would flatten the rest."""
    sizes = np.abs(values[values != 0])
    if not sizes.size or sizes.max() < 50 * np.median(sizes):
        return None
    return float(10 ** np.ceil(np.log10(np.median(sizes))))
