"""Save a small model of every estimator in the current format, for later releases to open.

Run `python tests/write_saved_models.py` after adding an estimator or raising the format. Models
already there are kept, since their worth is that an earlier release wrote them.
"""

import json

from contract_cases import CASES, SAVED_MODELS, fitted, outputs, table

from steelyard import save
from steelyard.modelfile.archive import FORMAT

RECORDED_ROWS = 12


def main():
    folder = SAVED_MODELS / f"format-{FORMAT}"
    folder.mkdir(parents=True, exist_ok=True)
    record = folder / "outputs.json"
    recorded = json.loads(record.read_text(encoding="utf-8")) if record.exists() else {}
    for name, estimator in CASES.items():
        if name not in recorded:
            model = fitted(estimator, "frame")
            save(model, folder / f"{name}.steelyard")
            said = outputs(model, *table("frame", model, seed=1))
            recorded[name] = {method: said[method][:RECORDED_ROWS].tolist() for method in said}
            print(f"Saved {name}")
    lines = [f"{json.dumps(name)}: {json.dumps(said)}" for name, said in recorded.items()]
    record.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
