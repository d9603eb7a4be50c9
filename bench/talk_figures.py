"""The talk's figures and their tables. `results` maps each finished job of one figure to its measurements."""

from collections import defaultdict

import numpy as np
from matplotlib.figure import Figure

from fastamp import BernoulliGaussian, GaussianMixture
from fastamp.theory import phase_transition
from rivals import SOLVERS
from talk_trials import LARGEST_MATRIX, RECOVERED, SIGNALS

PRIORS = {
    "bg": BernoulliGaussian(),
    "br": GaussianMixture(means=[-1, 1], vars=[0, 0]),
    "bernoulli": BernoulliGaussian(mean=1, var=0),
}


def curves(results, field, kind, average=np.median, along=lambda job: job.m / job.n):
    """Each solver's {position: average over the seeds}."""
    values = defaultdict(lambda: defaultdict(list))
    for job, measured in results.items():
        if job.signal == kind:
            values[job.solver][along(job)].append(measured[field])
    return {
        name: {position: average(seeds) for position, seeds in sorted(values[name].items())}
        for name in SOLVERS
        if name in values
    }


def table(title, lines, form):
    positions = sorted({position for line in lines.values() for position in line})
    print(f"\n| {title} | {' | '.join(map(str, positions))} |\n" + "|---" * (1 + len(positions)) + "|")
    for name, line in lines.items():
        print(f"| {name} | {' | '.join(format(line[p], form) if p in line else '' for p in positions)} |")


def panel(ax, lines, form, title, xlabel, ylabel):
    table(f"{title}: {ylabel} at {xlabel} =", lines, form)
    for name, line in lines.items():
        index = list(SOLVERS).index(name)
        style = {"color": f"C{index}", "marker": "osx+^vDP*"[index % 9], "markersize": 4, "linewidth": 1.3}
        ax.plot(list(line), list(line.values()), label=name, zorder=20 - index, **style)
    ax.set(title=title, xlabel=xlabel, ylabel=ylabel)
    ax.grid(alpha=0.3)


def canvas(panels):
    figure = Figure(figsize=(1.8 + 3.3 * max(panels, 1.4), 3.5), layout="constrained")
    return figure, figure.subplots(1, panels, squeeze=False)[0]


def with_legend(figure):
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def transitions(results):
    (figure, axes), deltas = canvas(3), np.linspace(0.02, 0.98, 49)
    for ax, (kind, title) in zip(axes, SIGNALS.items(), strict=True):
        panel(ax, curves(results, "transition", kind, np.mean), ".3f", title, "M/N", "K/M")
        ax.plot(deltas, phase_transition(deltas, PRIORS[kind]), "k:", label="limit, true prior")
        ax.plot(deltas, phase_transition(deltas), "k--", linewidth=1, label="limit, LASSO")
        ax.set(xlim=(0, 1), ylim=(0, 1.03))
    return with_legend(figure)


def error(results):
    figure, axes = canvas(3)
    for ax, (kind, title) in zip(axes, SIGNALS.items(), strict=True):
        panel(ax, curves(results, "error", kind), ".1f", title, "M/N", "NMSE (dB)")
        ax.set_ylim(max(ax.get_ylim()[0], -60), 2)  # a genie that knows the levels can be exact
    return with_legend(figure)


def size(results):
    figure, axes = canvas(3)
    panels = [
        ("seconds", ".2g", "Time", "seconds"),
        ("error", ".1f", "Error", "NMSE (dB)"),
        ("iterations", ".0f", "Iterations", "iterations"),
    ]
    for ax, (field, form, title, ylabel) in zip(axes, panels, strict=True):
        lines = curves(results, field, "br", along=lambda job: job.n.bit_length() - 1)
        lines = {name: line for name, line in lines.items() if not np.isnan(list(line.values())).all()}
        panel(ax, lines, form, title, "log2 N", ylabel)
        ax.axvspan(np.log2(LARGEST_MATRIX) + 0.5, 24.5, color="0.93", label="subsampled DCT")
        ax.set(xlim=(6.5, 24.5), xticks=range(8, 25, 4))
    axes[0].set_yscale("log")
    axes[2].set_ylim(bottom=0)
    return with_legend(figure)


def tails(results):
    figure, (ax,) = canvas(1)
    panel(ax, curves(results, "error", "student"), ".1f", "Student's t", "M/N", "NMSE (dB)")
    return with_legend(figure)


def bernoulli(results):
    table("Bernoulli, over all K/M: recovered at M/N =", curves(results, "error", "bernoulli", _share), ".1%")


def rates(results):
    for kind, title in SIGNALS.items():
        lines = curves(results, "error", kind, _share, lambda job: (job.m / job.n, round(job.k / job.m, 3)))
        table(f"{title}: recovered at (M/N, K/M) =", lines, ".1%")


def _share(errors):
    return np.mean(np.less(errors, RECOVERED))
