"""The usual way to serve a model: FastAPI, a pandas frame and a pickled LightGBM pipeline."""

import pickle
import socket
import sys
from pathlib import Path

import pandas as pd
import uvicorn
from fastapi import FastAPI
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder


def write_pipeline(X, y, path):
    words = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    encoder = make_column_transformer(
        (words, list(X.select_dtypes(["str", "category", "object"]))),
        ("passthrough", list(X.select_dtypes(["number", "bool"]))),
    )
    pipeline = make_pipeline(encoder, LGBMClassifier(n_jobs=1, verbose=-1)).fit(X, y)
    path.write_bytes(pickle.dumps(pipeline))


def main(path):
    pipeline, app = pickle.loads(Path(path).read_bytes()), FastAPI()

    @app.post("/decide")
    async def decide(row: dict):  # Quicker than a plain def, which FastAPI gives to a thread.
        chance = float(pipeline.predict_proba(pd.DataFrame([row]))[0, 1])
        return {"decision": chance * row["amount"] > 5, "probability": chance}

    listener = socket.create_server(("127.0.0.1", 0))
    # uvicorn does this for sockets of its own. Without it, each answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"Ready at http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error", access_log=False)).run([listener])


if __name__ == "__main__":
    main(sys.argv[1])
