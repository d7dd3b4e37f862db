"""The plots of docs/svm.md and docs/one-class.md."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs

from steelyard import Costs
from steelyard.oneclass import SVDD, ClusterDescription
from steelyard.svm import BiasedPenaltySVC, CostSensitiveHingeSVC

IMAGES = Path(__file__).parents[1] / "images"
COMMON, RARE = "#4477aa", "#cc3311"


def surface(model, low, high):
    across, up = np.meshgrid(*np.linspace(low, high, 300).T)
    scores = model.decision_function(np.column_stack([across.ravel(), up.ravel()]))
    return across, up, scores.reshape(across.shape)


def finish(figure, name):
    for axes in figure.axes:
        axes.set(xticks=[], yticks=[], aspect="equal")
    figure.savefig(IMAGES / name, dpi=90)


def separable():
    X, y = make_blobs([60, 12], centers=[[0, 0], [6.5, 3]], cluster_std=0.8, random_state=0)
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.9), layout="constrained")
    for axes, estimator in zip(panels, (BiasedPenaltySVC, CostSensitiveHingeSVC), strict=True):
        axes.scatter(*X.T, c=np.where(y, RARE, COMMON), s=14)
        for miss, colour, width, style in (
            (1, "#bbbbbb", 6, "solid"),
            (4, "#ee7733", 2.5, "solid"),
            (25, "black", 1.5, "dashed"),
        ):
            model = estimator(Costs.binary(positive=1, fn=miss, fp=1), kernel="linear", C=1e4)
            grid = surface(model.fit(X, y), [-3, -3], [9, 6])
            axes.contour(*grid, [0], colors=colour, linewidths=width, linestyles=style)
            axes.plot([], color=colour, linewidth=width, linestyle=style, label=f"fn = {miss}")
        axes.set_title(estimator.__name__)
        axes.legend(loc="lower right", title="fp = 1")
    finish(figure, "svm-separable.png")


def outlines():
    centres, spreads = [[0, 0], [8, 1], [3, 8], [10, 9]], [1, 0.4, 0.7, 0.3]
    X, _ = make_blobs(21_000, centers=centres, cluster_std=spreads, random_state=0)
    train, new = X[:1000], X[1000:]
    models = {
        "SVDD": SVDD(),
        "Clusters, k-means": ClusterDescription(random_state=0),
        "Clusters, an SVDD each": ClusterDescription(method="svdd", random_state=0),
    }
    figure, panels = plt.subplots(1, 3, figsize=(9.5, 3.7), layout="constrained")
    for axes, (name, model) in zip(panels, models.items(), strict=True):
        grid = surface(model.fit(train), [-4, -4], [13, 13])
        axes.contourf(*grid, [0, np.inf], colors="#ddeaf6")
        axes.contour(*grid, [0], colors="black", linewidths=1)
        axes.scatter(*train.T, c=np.where(model.predict(train) > 0, COMMON, RARE), s=2)
        area, rejected = 17**2 * (grid[2] >= 0).mean(), (model.predict(new) < 0).mean()
        axes.set(title=name, xlabel=f"area {area:.0f}, rejects {rejected:.1%} of new rows")
    finish(figure, "one-class-outlines.png")


if __name__ == "__main__":
    separable()
    outlines()
