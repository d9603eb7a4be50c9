"""Draw the manual's pictures into docs/figures, from the code of its pages."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import fastamp
from cases import nmse_db
from imaging import imaging
from pictures import PENALTIES, fista, native

DOCS = Path(__file__).parents[1] / "docs"


def run_page(name):
    names = {}
    for block in re.findall(r"(?ms)^```python\n(.*?)^```", (DOCS / f"{name}.md").read_text(encoding="utf-8")):
        exec(block, names)
    return names


def save(figure, name, mode="P"):
    path = DOCS / "figures" / f"{name}.png"
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=100)
    Image.open(path).convert(mode).save(path, optimize=True)


def gallery(pictures, name):
    figure, axes = plt.subplots(1, len(pictures), figsize=(2.5 * len(pictures), 2.8), layout="constrained")
    for ax, (title, image) in zip(axes, pictures.items(), strict=True):
        ax.imshow(image, cmap="gray", vmin=0, vmax=255)
        ax.set_title(title, fontsize=10)
        ax.axis("off")
    save(figure, name, mode="L")


def headline():
    case, crop = imaging("mri"), np.s_[70:250, 170:350]
    A = native("mri", case)
    estimates = {
        "Inverse FFT": A.rmatvec(case.y).real,
        "Best-tuned FISTA": fista(A, case.y, PENALTIES["mri"]),
        "fastamp, untuned": fastamp.recover(A, case.y, real=True).x,
    }
    titled = {f"{name}: {nmse_db(x, case.x):.1f} dB": x for name, x in estimates.items()}
    titled = {"Original (detail)": case.x} | titled
    gallery({title: (A.right @ x).reshape(512, 512)[crop] for title, x in titled.items()}, "headline")


def scan():
    page = run_page("imaging")
    picture, mask, recovered = page["picture"], page["mask"], page["recovered"]
    plain = (page["F"].H @ page["y"]).real.reshape(mask.shape)
    pictures = {
        "Original": picture,
        f"Mask, centred: {mask.mean():.0%} measured": 255 * np.fft.fftshift(mask),
        f"Inverse FFT: {nmse_db(plain, picture):.1f} dB": plain,
        f"fastamp: {nmse_db(recovered, picture):.1f} dB": recovered,
    }
    gallery(pictures, "imaging")


def stems(ax, places, truth, estimate):
    ax.vlines(places, 0, estimate, "C0", label="fastamp")
    ax.plot(places[truth != 0], truth[truth != 0], "o", color="C3", fillstyle="none", label="truth")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def deconvolution():
    page = run_page("deconvolution")
    figure, (above, below) = plt.subplots(2, figsize=(8, 3.4), sharex=True, layout="constrained")
    above.plot(page["y"], "k", linewidth=0.8)
    above.set_ylabel("y")
    below.axhline(0, color="0.7", linewidth=0.5)
    stems(below, np.arange(len(page["y"])), page["spikes"], page["result"].x)
    below.set(xlabel="sample", ylabel="x")
    save(figure, "deconvolution")


def sensor_array():
    page = run_page("sensor-array")
    figure, ax = plt.subplots(figsize=(8, 2.6), layout="constrained")
    truth = np.zeros(len(page["bearings"]))
    truth[page["sources"]] = abs(np.array(page["amplitudes"]))
    ax.plot(page["bearings"], page["beamformer"], "k", linewidth=0.8, label="beamformer")
    stems(ax, page["bearings"], truth, abs(page["result"].x))
    ax.set(xlabel="bearing in degrees", ylabel="amplitude", ylim=(0, None))
    save(figure, "sensor-array")


if __name__ == "__main__":
    for draw in (deconvolution, sensor_array, scan, headline):
        draw()
