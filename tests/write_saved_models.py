"""Save small models of every class in the current format, for later releases to open.

Run `python tests/write_saved_models.py` after adding a class. Models already there are kept, since
their worth is that an earlier release wrote them. While the format is unreleased, `--rewrite`
replaces them all.
"""

import json
import shutil
import sys

from saved_models import CURRENT, NAMES, answers, model_named, read_record, tables_for, tags_in

from steelyard import load, save
from steelyard.modelfile.manifest import entries


def trials(name, model):
    recorded = {}
    for trial, rows in tables_for(name, model).items():
        try:
            recorded[trial] = {key: x.tolist() for key, x in answers(model, *rows).items()}
        except ValueError as error:  # Not every model takes gaps or infinities.
            if trial == "plain":
                raise
            print(f"  refuses {trial}: {str(error)[:60]}")
    return recorded


def main():
    if "--rewrite" in sys.argv:
        shutil.rmtree(CURRENT, ignore_errors=True)
    CURRENT.mkdir(parents=True, exist_ok=True)
    recorded = read_record(CURRENT)
    for name in NAMES:
        path = CURRENT / f"{name}.steelyard"
        if not path.exists():
            save(model_named(name), path)
        if name not in recorded:
            print(name)
            recorded[name] = trials(name, load(path))
    lines = [f"{json.dumps(name)}: {json.dumps(said)}" for name, said in recorded.items()]
    (CURRENT / "outputs.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    if missed := sorted(entries().keys() - tags_in(CURRENT.glob("*.steelyard"))):
        sys.exit(f"No model holds {', '.join(missed)}. Add one in tests/contract/cases.")


if __name__ == "__main__":
    main()
