"""Draws the chapters' diagrams: python -m ch_examples.workbook._course.chapters.draw_pictures

They hold only symbols and the names in the code, so that both languages can use them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from dataset.mnist import load_mnist

BLUE, PALE, RED = "#a9cce3", "#eaf0fb", "#c0392b"
PICTURES: list[Callable[[Axes], None]] = []


def picture(draw: Callable[[Axes], None]) -> Callable[[Axes], None]:
    PICTURES.append(draw)
    return draw


def table(axes: Axes, left: float, top: float, values: Any, title: str, marked: Any = ()) -> None:
    """`marked` is an index of the cells to shade."""
    values = np.array(values, dtype=object)
    is_marked = np.zeros(values.shape, bool)
    is_marked[marked] = marked != ()
    for (i, j), value in np.ndenumerate(values):
        colour = BLUE if is_marked[i, j] else "white"
        axes.add_patch(Rectangle((left + j, top - i - 1), 1, 1, fc=colour, ec="grey"))
        axes.text(left + j + 0.5, top - i - 0.5, str(value), ha="center", va="center")
    axes.text(left + values.shape[1] / 2, top + 0.2, title, ha="center", va="bottom")
    axes.set_aspect("equal")
    axes.autoscale()


def signs(axes: Axes, y: float, places: dict[float, str]) -> None:
    for x, sign in places.items():
        axes.text(x, y, sign, ha="center", va="center", size=15)


def graph(axes: Axes, nodes: Mapping[str, tuple[float, float]], arrows: Sequence[str]) -> None:
    """An arrow is "from>to", perhaps with ">value>gradient". A "#" starts a name's hidden part."""
    boxes = {}
    for name, (x, y) in nodes.items():
        style = {"boxstyle": "round,pad=0.45", "fc": PALE, "ec": "grey"}
        boxes[name] = axes.text(x, y, name.split("#")[0], ha="center", va="center", bbox=style)
        axes.plot(x, y, alpha=0)
    for arrow in arrows:
        start, end, *labels = arrow.split(">")
        ends = {"patchA": boxes[start].get_bbox_patch(), "patchB": boxes[end].get_bbox_patch()}
        axes.annotate("", nodes[end], nodes[start], arrowprops={"arrowstyle": "->", **ends})
        middle = tuple(np.mean([nodes[start], nodes[end]], axis=0))
        for label, rise, colour in zip(labels, (8, -17), ("black", RED)):
            axes.annotate(label, middle, (0, rise), textcoords="offset points", color=colour)
    axes.margins(0.08, 0.18)


@picture
def digits(axes: Axes) -> None:
    (images, labels), _ = load_mnist()
    for n in range(5):
        panel = axes.inset_axes((n / 5, 0, 0.18, 0.9), title=str(labels[n]), xticks=[], yticks=[])
        panel.imshow(images[n].reshape(28, 28), "gray_r")


@picture
def axes(axes: Axes) -> None:
    table(axes, 0, 0, [[1, 2, 3], [4, 5, 6]], "a", np.s_[:, 0])
    table(axes, 0, -3.2, [[5, 7, 9]], "a.sum(axis=0)", np.s_[:, 0])
    table(axes, 6, 0, [[1, 2, 3], [4, 5, 6]], "a", np.s_[0])
    table(axes, 10.5, 0, [[6], [15]], "a.sum(axis=1)", np.s_[0])
    signs(axes, -1, {9.75: "→"})
    signs(axes, -2.3, {0.5: "↓"})


@picture
def broadcast(axes: Axes) -> None:
    table(axes, 0, 0, [[10] * 3, [20] * 3], "(2, 1) → (2, 3)", np.s_[:, 0])
    table(axes, 4, 0, [[1, 2, 3]] * 2, "(3,) → (2, 3)", np.s_[0])
    table(axes, 8, 0, [[11, 12, 13], [21, 22, 23]], "(2, 3)")
    signs(axes, -1, {3.5: "+", 7.5: "="})


@picture
def xor(axes: Axes) -> None:
    before = axes.inset_axes((0.05, 0.17, 0.36, 0.8), xlabel="$x_1$", ylabel="$x_2$")
    after = axes.inset_axes((0.6, 0.17, 0.36, 0.8), xlabel="$h_1$ = OR", ylabel="$h_2$ = NAND")
    after.fill([0, 1.5, 1.5], [1.5, 0, 1.5], color=BLUE)
    for x1, x2 in np.ndindex(2, 2):
        before.text(x1, x2, str(x1 ^ x2), ha="center", va="center", size=14)
        after.text(x1 | x2, 1 - x1 * x2, str(x1 ^ x2), ha="center", va="center", size=14)
    for panel in (before, after):
        panel.set(xlim=(-0.5, 1.5), ylim=(-0.5, 1.5), xticks=[0, 1], yticks=[0, 1])
    signs(axes, 0.57, {0.47: "→"})


@picture
def activations(axes: Axes) -> None:
    x = np.linspace(-4, 4, 401)
    curves = {"step": x > 0, "sigmoid": 1 / (1 + np.exp(-x)), "relu": np.maximum(x, 0)}
    for n, (name, y) in enumerate(curves.items()):
        panel = axes.inset_axes((0.03 + 0.35 * n, 0.1, 0.26, 0.78), title=name)
        panel.set_yticks([0, 2, 4] if name == "relu" else [0, 0.5, 1])
        panel.plot(x, y)
        panel.grid(alpha=0.3)


@picture
def matmul(axes: Axes) -> None:
    table(axes, 0, 0, [[1, 2], [0, 1], [2, 0]], "x  (3, 2)", np.s_[0])
    table(axes, 3, -0.5, [[1, 0, -2], [3, 1, 0]], "W  (2, 3)", np.s_[:, 0])
    table(axes, 7, 0, [[7, 2, -2], [3, 1, 0], [2, 0, -4]], "(3, 3)", np.s_[0, 0])
    signs(axes, -1.5, {2.5: "@", 6.5: "="})


@picture
def slope(axes: Axes) -> None:
    x = np.linspace(0.5, 5.5)
    axes.plot(x, x**2, color="black", label="$f(x) = x^2$")
    axes.plot(x, 6 * x - 9, "--", color="grey", label="$f'(3)$")
    axes.plot([1.5, 4.5], [1.5**2, 4.5**2], "o-", label="$(f(x+h) - f(x-h)) \\; / \\; (2h)$")
    axes.plot(3, 9, "o", color="grey")
    axes.set_xticks([1.5, 3, 4.5], ["$x - h$", "$x = 3$", "$x + h$"])
    axes.legend()
    axes.axis("on")


@picture
def branch(axes: Axes) -> None:
    nodes = {"x": (0, 1), "y": (0, -1), "*": (2, -0.6), "+": (4, 0.4), "z": (5.5, 0.4)}
    graph(axes, nodes, ["x>*>2>5", "y>*>5>2", "*>+>10>1", "x>+>2>1", "+>z>12>1"])
    axes.text(0, 1.3, "5 + 1 = 6", color=RED, ha="center")


@picture
def batch_norm(axes: Axes) -> None:
    x_hat, out = r"$\hat x = (x - \mu) \,/\, s$", r"$\gamma \hat x + \beta$"
    nodes = {"$x$": (0, 0), r"$\mu$": (1.5, 1), "$s$": (1.5, -1), x_hat: (3.3, 0), out: (5.3, 0)}
    into = [f"$x$>{x_hat}>1.", rf"$\mu$>{x_hat}>2.", f"$s$>{x_hat}>3."]
    graph(axes, nodes, [r"$x$>$\mu$", "$x$>$s$", *into, f"{x_hat}>{out}"])


@picture
def convolution(axes: Axes) -> None:
    table(axes, 0, 0, [[0, 3, 3, 0]] * 3, "image", np.s_[:2, :2])
    table(axes, 5, -0.5, [[-1, 1]] * 2, "kernel", np.s_[:])
    table(axes, 8, -0.5, [[6, 0, -6]] * 2, "out", np.s_[0, 0])
    signs(axes, -1.5, {4.5: ",", 7.5: "→"})


@picture
def pooling(axes: Axes) -> None:
    winners = ([0, 1], [1, 2])
    table(axes, 0, 0, [[1, 5, 0, 2], [3, 2, 4, 1]], "x", winners)
    table(axes, 6, -0.5, [[5, 4]], "out", np.s_[:])
    table(axes, 0, -3, [[0, 7, 0, 0], [0, 0, 9, 0]], "dx", winners)
    table(axes, 6, -3.5, [[7, 9]], "dout", np.s_[:])
    axes.vlines([2, 2], [-2, -5], [0, -3], color="black")
    signs(axes, -1, {5: "→"})
    signs(axes, -4, {5: "←"})


@picture
def autoencoder(axes: Axes) -> None:
    for n, (size, height) in enumerate([(784, 4), (128, 2), (16, 0.6), (128, 2), (784, 4)]):
        axes.bar(n, height, 0.4, -height / 2, color=BLUE if n == 2 else PALE, ec="grey")
        axes.text(n, 0, str(size), ha="center", va="center")
    signs(axes, 0, dict.fromkeys([0.5, 1.5, 2.5, 3.5], "→"))
    for x, name in enumerate(["x", "encoder", "code", "decoder", "y ≈ x"]):
        axes.text(x, -2.6, name, ha="center")
    axes.set_ylim(-2.8, 2.2)


@picture
def order(axes: Axes) -> None:
    nodes = {"x": (0, 0), "h = x²": (2, 0), "u = h²": (4, 1), "y = u + h": (6, 0)}
    x, h, u, y = nodes
    graph(axes, nodes, [f"{x}>{h}>2>36", f"{h}>{u}>4>8", f"{u}>{y}>16>1", f"{h}>{y}>4>1"])
    axes.text(2, -0.25, "8 + 1 = 9", color=RED, ha="center")
    axes.set(xlim=(-0.4, 6.6), ylim=(-0.4, 1.2))


@picture
def unrolled(axes: Axes) -> None:
    nodes: dict[str, tuple[float, float]] = {"$h_0$": (0, 1)}
    arrows = []
    for t in range(1, 5):
        nodes |= {f"$h_{t}$": (t, 1), f"$x_{t}$": (t, 0)}
        arrows += [f"$h_{t - 1}$>$h_{t}$>$W_h$", f"$x_{t}$>$h_{t}$> $W_x$"]
    graph(axes, nodes | {"scores": (5, 1)}, [*arrows, "$h_4$>scores"])


@picture
def lstm(axes: Axes) -> None:
    nodes: dict[str, tuple[float, float]] = {"c": (0, 3), "*#f": (1, 3), "+": (3, 3)}
    nodes |= {"new c": (4.6, 3), "*#i": (3, 2.05), "tanh": (4.6, 2.05), "*#o": (5.6, 2.05)}
    total, f, i, g, o = "x @ Wx + h @ Wh + b", "f: sigmoid", "i: sigmoid", "g: tanh", "o: sigmoid"
    nodes |= {"new h": (6.7, 2.05), f: (1, 1.1), i: (2.4, 1.1), g: (3.7, 1.1), o: (5.6, 1.1)}
    nodes |= {total: (3, -0.1), "x, h": (0.2, -0.1)}
    cell = ["c>*#f", "*#f>+", "+>new c", "new c>tanh", "tanh>*#o", "*#o>new h", "*#i>+"]
    gates = [f"{f}>*#f", f"{i}>*#i", f"{g}>*#i", f"{o}>*#o"]
    graph(axes, nodes, [*cell, *gates, f"x, h>{total}", *(f"{total}>{n}" for n in (f, i, g, o))])
    axes.margins(0.06, 0.02)


@picture
def attention(axes: Axes) -> None:
    table(axes, 0, -1, [[1, 0]], "q")
    table(axes, 3, 0, [[2, 0], [0, 2], [-2, 0]], "k", np.s_[0])
    table(axes, 6, 0, [[1.41], [0], [-1.41]], r"$q \cdot k / \sqrt{2}$", np.s_[0])
    table(axes, 8, 0, [[0.768], [0.187], [0.045]], "softmax", np.s_[0])
    table(axes, 10, 0, [[10], [20], [30]], "v", np.s_[0])
    table(axes, 12, -1, [[12.8]], "out")
    signs(axes, -1.5, {2.5: "·", 5.5: "→", 7.5: "→", 9.5: "·", 11.5: "="})


@picture
def block(axes: Axes) -> None:
    nodes: dict[str, tuple[float, float]] = {"x": (0, 0), "+#1": (3.4, 0), "+#2": (7, 0)}
    nodes |= {"norm#1": (0.8, 1), "attention": (2.4, 1), "norm#2": (4.2, 1), "out": (8, 0)}
    nodes |= {"W1, relu, W2": (6, 1)}
    first = ["x>norm#1", "norm#1>attention", "attention>+#1", "x>+#1"]
    second = ["+#1>norm#2", "norm#2>W1, relu, W2", "W1, relu, W2>+#2", "+#1>+#2"]
    graph(axes, nodes, [*first, *second, "+#2>out"])


@picture
def gpt(axes: Axes) -> None:
    nodes: dict[str, tuple[float, float]] = {"texts": (0, 1), "Embedding#1": (1.7, 1)}
    nodes |= {"0 … T-1": (0, -1), "Embedding#2": (1.7, -1), "+": (2.7, 0)}
    blocks = "CausalBlock\n× depth"
    nodes |= {blocks: (4.3, 0), "LayerNorm": (6.5, 0), "head": (8.3, 0)}
    ways_in = ["texts>Embedding#1", "0 … T-1>Embedding#2", "Embedding#1>+", "Embedding#2>+"]
    graph(axes, nodes, [*ways_in, f"+>{blocks}", f"{blocks}>LayerNorm", "LayerNorm>head"])
    shapes = ["(N, T)", "(N, T, size)", "(T,)", "(T, size)", "", *["(N, T, size)"] * 2, "(N, T, V)"]
    for (x, y), shape in zip(nodes.values(), shapes):
        axes.text(x, y - 0.52 if y <= 0 else y + 0.38, shape, ha="center", va="center", color=RED)


def save(draw: Callable[[Axes], None], size: tuple[float, float], **margins: float) -> None:
    """Draws a picture, and saves it in this folder under its function's name."""
    figure, panel = plt.subplots(figsize=size)
    figure.subplots_adjust(**margins)
    panel.axis("off")
    draw(panel)
    figure.savefig(Path(__file__).with_name(f"{draw.__name__}.png"), dpi=100)
    plt.close(figure)


def main() -> None:
    for draw in PICTURES:
        save(draw, (6.6, 2.5), left=0.05, right=0.97, bottom=0.1, top=0.92)


if __name__ == "__main__":
    main()
