"""Draws the pictures of chapter 14's denoiser. Run it as a module, as draw_pictures is."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from ch_examples.workbook._course.chapters.draw_pictures import RED, graph, save


def waves(axes: Axes) -> None:
    time = np.linspace(0, 1, 200)
    values = np.cos(np.pi * time[:, None] * np.arange(8))
    curves = {f"cos({k}πs)": values[:, k] for k in range(4)}
    curves["a weighted sum"] = values @ [0.21, 0, -0.38, 0, 0.27, 0, -0.14, 0]
    for n, (name, curve) in enumerate(curves.items()):
        panel = axes.inset_axes((0.04 + n * 0.197, 0.3, 0.16, 0.5), title=name, xlabel="s")
        panel.plot(time, curve, color=RED if n == 4 else None)
        panel.set(xticks=[0, 1], yticks=[] if n else [-1, 0, 1], ylim=(-1.15, 1.15))


def denoiser(axes: Axes) -> None:
    path = {"x": 0, "affine#first": 1.2, "h": 2.4, "+#condition": 3.6, "body": 5.35}
    path |= {"+#shortcut": 7.1, "affine#last": 8.4, "tanh": 9.7, "guess": 11}
    nodes: dict[str, tuple[float, float]] = {name: (x, 2) for name, x in path.items()}
    nodes |= {"time": (0, 1), "waves": (1.2, 1), "affine#time": (2.5, 1), "+#both": (3.6, 0.5)}
    nodes |= {"digits": (0, 0), "Embedding": (1.9, 0)}
    arrows = [f"{start}>{end}" for start, end in zip(path, list(path)[1:])]
    arrows += ["time>waves", "waves>affine#time", "affine#time>+#both", "+#both>+#condition"]
    graph(axes, nodes, [*arrows, "digits>Embedding", "Embedding>+#both"])
    axes.plot([2.4, 2.4, 7.1], [2.2, 2.7, 2.7], color="black", linewidth=1)
    axes.annotate("", (7.1, 2.17), (7.1, 2.72), arrowprops={"arrowstyle": "->", "shrinkA": 1})
    axes.add_patch(Rectangle((2.05, 1.55), 5.45, 1.4, fill=False, ec=RED, linestyle="--"))
    axes.text(7.5, 1.45, "a block, twice", color=RED, ha="right", va="top")
    axes.text(3.7, 1.05, "condition", va="center")
    axes.set(xlim=(-0.4, 11.4), ylim=(-0.3, 3))


def main() -> None:
    for draw, height in ((waves, 1.7), (denoiser, 2.6)):
        save(draw, (8, height), left=0.02, right=0.98, bottom=0.02, top=0.98)


if __name__ == "__main__":
    main()
