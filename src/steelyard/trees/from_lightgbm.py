"""LightGBM's public dump of a model, as a `Forest`."""

from typing import Any

import numpy as np

from steelyard.errors import InputError
from steelyard.trees.forest import Forest, bit_sets
from steelyard.trees.walking import FIRST_SET, MISSING_LEFT, MISSING_RIGHT

# JSON has no infinity, so the dump writes this in its place.
_DUMPED_INFINITY = 1e300


def from_lightgbm(dump: dict[str, Any]) -> Forest:
    """The forest whose scores are the raw scores of the booster that gave `dump_model()`."""
    splits: list[int] = []
    thresholds: list[float] = []
    values: list[float] = []
    sets: list[list[int]] = []

    def add(node: dict[str, Any]) -> int:
        if "leaf_value" in node:
            if "leaf_coeff" in node:
                raise InputError("Linear leaves cannot be exported. Train without linear_tree.")
            values.append(node["leaf_value"])
            return -len(values)
        threshold, missing = node["threshold"], node["missing_type"]
        if node["decision_type"] == "==":
            rule = FIRST_SET + len(sets)
            sets.append([int(code) for code in str(threshold).split("||")])
            threshold = 0.0
        elif missing == "NaN":
            rule = MISSING_LEFT if node["default_left"] else MISSING_RIGHT
        elif missing == "None":  # Training saw none here, so LightGBM reads one as zero.
            rule = MISSING_LEFT if threshold >= 0 else MISSING_RIGHT
        else:
            raise InputError("Zeros cannot be exported as missing. Train without zero_as_missing.")
        split = len(thresholds)
        thresholds.append(threshold)
        splits.extend((node["split_feature"], rule, 0, 0))
        splits[4 * split + 2] = add(node["left_child"])
        splits[4 * split + 3] = add(node["right_child"])
        return split

    roots, ends = [], [(0, 0, 0)]
    for tree in dump["tree_info"]:
        roots.append(add(tree["tree_structure"]))
        ends.append((len(thresholds), len(values), len(sets)))

    bounds = np.array(thresholds, np.float64)
    bounds[np.abs(bounds) >= _DUMPED_INFINITY] *= np.inf
    codes = np.array([code for own in sets for code in own], np.intp)
    owners = np.repeat(np.arange(len(sets)), [len(own) for own in sets])
    n_outputs = dump["num_tree_per_iteration"]
    return Forest(
        n_features=dump["max_feature_idx"] + 1,
        n_outputs=n_outputs,
        roots=np.array(roots, np.int32),
        columns=np.arange(len(roots), dtype=np.int32) % n_outputs,
        sizes=np.diff(np.array(ends, np.int32), axis=0),
        splits=np.array(splits, np.int32).reshape(-1, 4),
        thresholds=bounds,
        category_sets=bit_sets(owners, codes, (len(sets), int(codes.max(initial=-1)) // 8 + 1)),
        values=np.array(values, np.float64).reshape(-1, 1),
    )
