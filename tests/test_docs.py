"""Run the examples of the README and the manual, page by page, in an empty folder.

An example that cannot run here shows as a skip. To set a block aside, put the line
`<!-- not run: the reason -->` above it.
"""

import os
import re
import shlex
from importlib import import_module
from pathlib import Path
from unittest import mock

import matplotlib
import matplotlib.pyplot as plt
import pytest

from steelyard.cli import run

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

BLOCK = re.compile(
    r"^(?: *<!-- not run: (?P<excuse>[^\n]*?) -->\n+)?"
    r"(?P<indent> *)```(?P<language>python|py|sh|bash|shell|console)\n(?P<body>.*?)^(?P=indent)```",
    re.M | re.S,
)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)")

# What the manuals of earlier releases import or name, by module.
RELEASED = {
    "": "AutoCostClassifier Costs InputError ModelFileError SteelyardWarning compare decide load "
    "read_table save",
    ".calibration": "Calibrator correct_priors",
    ".cli": "run",
    ".datasets": "make_imbalance simulate_card_log simulate_loans simulate_payments",
    ".ensemble": "AdaBoostClassifier AdaCostClassifier AsymmetricBaggingClassifier "
    "BaggingClassifier BalanceCascadeClassifier BalancedBaggingClassifier "
    "BalancedRandomForestClassifier EasyEnsembleClassifier OverBaggingClassifier "
    "RUSBoostClassifier SMOTEBaggingClassifier SMOTEBoostClassifier SelfPacedEnsembleClassifier "
    "StackingClassifier UnderBaggingClassifier",
    ".export": "to_onnx",
    ".features": "TableEncoder",
    ".history": "HistoryFeatures",
    ".jobs.dask_runner": "DaskRunner",
    ".jobs.demo": "simulate_payments",
    ".jobs.large": "evaluate_large fit_large predict_large",
    ".linear": "FisherLDA NewtonLogisticRegression",
    ".meta": "CostWeightedClassifier LeastCostClassifier MetaCostClassifier ResampledClassifier "
    "ThresholdClassifier",
    ".metrics": "CostCurve ValueDifferenceMetric average_cost classification_report_imbalanced "
    "cost_curve cost_scorer g_mean geometric_mean_score macro_averaged_mean_absolute_error "
    "make_index_balanced_accuracy savings sensitivity sensitivity_score "
    "sensitivity_specificity_support specificity specificity_score",
    ".model_selection": "InstanceHardnessCV",
    ".multiclass": "ECOCClassifier OneVsOneClassifier OneVsRestClassifier code_distances couple",
    ".oneclass": "SVDD ClusterDescription DensityDescription OneClassClassifier OneClassSVM",
    ".pipeline": "Pipeline make_pipeline",
    ".report": "as_dict as_text evaluate plot_calibration plot_comparison plot_confusion "
    "plot_cost_curve plot_decision_boundary plot_importances plot_members plot_precision_recall "
    "plot_what_if show_report write_report",
    ".sampling": "ADASYN AllKNN BaseSampler BorderlineSMOTE ClusterCentroids "
    "CondensedNearestNeighbour CostProportionateSampler EditedNearestNeighbours FunctionSampler "
    "InstanceHardnessThreshold KMeansSMOTE NearMiss NeighbourhoodCleaningRule OneSidedSelection "
    "Plan RandomOverSampler RandomUnderSampler RepeatedEditedNearestNeighbours SMOTE SMOTEENN "
    "SMOTEN SMOTENC SMOTETomek SVMSMOTE Sampler TomekLinks check_neighbors_object "
    "check_sampling_strategy check_target_type is_sampler",
    ".svm": "BiasedPenaltySVC CostSensitiveHingeSVC",
    ".tables": "ReadOptions",
    ".trees": "TreeClassifier",
}


def page_name(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    """In order: a line number, a block's code or a command's words, and why it is not run."""
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        body = re.sub(rf"(?m)^{block['indent']}", "", block["body"])
        above, excuse = text.count("\n", 0, block.start("body")), block["excuse"]
        if block["language"] in ("python", "py"):
            excuse = excuse or (block["language"] == "py" and "it is marked as a fragment")
            yield above + 1, compile("\n" * above + body, str(page), "exec"), excuse
            continue
        prompt = r"\$ " if block["language"] == "console" else r"(?:\$ )?"
        for line in re.finditer(rf"(?m)^{prompt}([^#\s](?:.*\\\n)*.*)", body):
            command = line[1].replace("\\\n", " ")
            ours = command.startswith(("steelyard ", "cd "))
            words = shlex.split(command, comments=True) if ours else [command]
            yield above + 1 + body.count("\n", 0, line.start()), words, excuse or obstacle(words)


def obstacle(words):
    if words[0] not in ("steelyard", "cd"):
        return "it runs another program"
    if {"|", "<", ">", "-", "&", "&&"} & set(words):
        return "it needs a shell"
    if any(word.startswith("--cluster") for word in words):
        return "it needs a cluster"
    return "it runs until it is stopped" if words[1] == "serve" else None


@pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@mock.patch.dict(os.environ)  # MLflow keeps its settings there.
@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=page_name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("steelyard.jobs.demo.ROWS", 1500)
    matplotlib.use("agg")
    namespace = {"__name__": "__main__"}
    for _, example, excuse in examples(page):
        if excuse:
            continue
        if not isinstance(example, list):
            exec(example, namespace)
        elif example[0] == "cd":
            monkeypatch.chdir(example[1])
        else:
            assert run(example[1:]) == 0, shlex.join(example)
    plt.close("all")


@pytest.mark.parametrize(
    "reason",
    [
        pytest.param(f"{page_name(page)}:{line}: {excuse}", id=f"{page_name(page)}:{line}")
        for page in PAGES
        for line, _, excuse in examples(page)
        if excuse
    ],
)
def test_an_example_that_is_not_run(reason):
    pytest.skip(reason)


def test_the_readmes_commands_are_among_those_run():
    commands = [(x, why) for _, x, why in examples(PAGES[0]) if isinstance(x, list) and x[1:]]
    assert {"demo", "fit", "predict"} <= {words[1] for words, excuse in commands if not excuse}


@pytest.mark.parametrize("module", RELEASED, ids="steelyard{}".format)
def test_what_the_released_manual_imports_is_still_there(module):
    found = import_module(f"steelyard{module}")
    assert [name for name in RELEASED[module].split() if not hasattr(found, name)] == []


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    assert [link for link in LINK.findall(prose) if not (page.parent / link).exists()] == []
