"""The models of the real suite, fitted once for all the families that judge them."""

import warnings

from benchmarks.harness.field import field_tasks

QUICK_ROWS = 4000


def real_tasks(bench):
    tasks = field_tasks(bench.data_folder, None, "real")
    if not tasks:
        bench.text("This benchmark needs `--data`, with the folder `real` in it.")
    return tasks[:1] if bench.quick else tasks


def measure(bench, case, task, run):
    """Call `case(clock, task, read, model)`. `run` is `told`, `unaided` or `leaky`."""
    options = {"case": case, "task": task, "run": run, "folder": bench.models}
    step = max(1, task.rows // QUICK_ROWS) if bench.quick else 1
    return bench.measure(_with_model, repeat=False, warm_up=False, step=step, **options)


def _with_model(_, clock, case, task, run, folder, step):
    from steelyard import AutoCostClassifier, load, save

    def read(*splits):
        return task.read(*splits).drop(columns=[] if run == "leaky" else list(task.leaks))[::step]

    warnings.simplefilter("ignore", UserWarning)
    file = folder / f"{task.name}-{run}.steelyard"
    if not file.exists():
        settings = _told(task) if run == "told" else {}
        model = AutoCostClassifier(task.steelyard_costs(), n_jobs=-1, random_state=0, **settings)
        train = read("train")
        with clock("fit"):
            model.fit(train.drop(columns="label"), train["label"])
        save(model, file)
    return case(clock, task, read, load(file))


def _told(task):
    if not task.entities:
        return {"time": task.time}
    return {"time": task.time, "entities": list(task.entities), "label_delay": task.label_delay}
