"""The two plots of the watermelon tutorial."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from steelyard.linear import FisherLDA, NewtonLogisticRegression

IMAGES = Path(__file__).parent.parent / "images"
DENSITY = [697, 774, 634, 608, 556, 403, 481, 437, 666, 243, 245, 343, 639, 657, 360, 593, 719]
SUGAR = [460, 376, 264, 318, 215, 237, 149, 211, 91, 267, 57, 99, 161, 198, 370, 42, 103]
X, y = np.column_stack([DENSITY, SUGAR]) / 1000, np.repeat([1, 0], [8, 9])
CLASSES = [(1, "good", "#0072b2", "o"), (0, "bad", "#d55e00", "s")]


def melons(model, title):
    figure, axes = plt.subplots(figsize=(6.4, 4.7), layout="constrained")
    for label, name, colour, marker in CLASSES:
        axes.scatter(*X[y == label].T, c=colour, marker=marker, label=name, zorder=3)
    wrong = X[model.predict(X) != y]
    axes.scatter(*wrong.T, s=170, facecolors="none", edgecolors="0.3", label="wrong")
    axes.set(xlabel="Density", ylabel="Sugar", xlim=(0, 0.85), ylim=(0, 0.5), aspect="equal")
    axes.set_title(title)
    return figure, axes


def contours(axes, model, styles):
    grid = np.stack(np.meshgrid(np.linspace(0, 0.85, 80), np.linspace(0, 0.5, 80)), axis=2)
    chance = model.predict_proba(grid.reshape(-1, 2))[:, 1].reshape(80, 80)
    lines = {"linestyles": list(styles.values()), "colors": "0.2", "linewidths": 1}
    return axes.contour(grid[..., 0], grid[..., 1], chance, list(styles), **lines)


def finish(figure, name):
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(IMAGES / f"watermelon-{name}.png", dpi=100, bbox_inches="tight")


def draw_logistic():
    model = NewtonLogisticRegression(alpha=0).fit(X, y)
    figure, axes = melons(model, "Logistic regression: the probability of a good melon")
    lines = contours(axes, model, {0.25: "dotted", 0.5: "solid", 0.75: "dotted"})
    axes.clabel(lines, manual=[(0.1, 0.24), (0.1, 0.33), (0.1, 0.42)])
    finish(figure, "logistic")


def draw_lda():
    model = FisherLDA(priors="uniform").fit(X, y)
    figure, axes = melons(model, "LDA: the melons projected onto Fisher's direction")
    direction, origin = model.directions_[0], np.array([0.03, 0])
    feet = origin + np.outer((X - origin) @ direction, direction)
    axes.axline(origin, origin + direction, color="0.2", linewidth=2, label="direction")
    for label, _, colour, marker in CLASSES:
        ends = np.stack([X, feet])[:, y == label]
        axes.plot(ends[..., 0], ends[..., 1], color=colour, linewidth=0.6, alpha=0.4)
        axes.scatter(*ends[1].T, c=colour, marker=marker, s=16, zorder=3)
    contours(axes, model, {0.5: "dashed"})
    axes.plot([], [], "--", color="0.2", linewidth=1, label="cut")
    axes.set_ylim(0, 0.62)
    finish(figure, "lda")


if __name__ == "__main__":
    draw_logistic()
    draw_lda()
