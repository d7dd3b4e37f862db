"""Made-up messages, of which those labelled 1 mostly hold a telling word."""

import numpy as np
import pandas as pd

PLAIN = [
    "parcel",
    "arrived",
    "today",
    "thanks",
    "again",
    "please",
    "could",
    "someone",
    "check",
    "whether",
    "delivery",
    "window",
    "kitchen",
    "order",
    "invoice",
    "garden",
    "number",
    "evening",
    "address",
    "quixotic",
    "morning",
    "about",
]
TELLING = ["chargeback", "solicitor", "ombudsman"]
CHINESE = (
    [
        "包裹",
        "今天",
        "到了",
        "谢谢",
        "请问",
        "订单",
        "地址",
        "早上",
        "厨房",
        "发票",
        "可以",
        "送货",
    ],
    ["投诉", "骗子"],
)


def messages(n_rows, seed=0, words=(PLAIN, TELLING), space=" "):
    rng = np.random.RandomState(seed)  # Its stream is the same in every NumPy release.
    y = (rng.rand(n_rows) < 0.2).astype(int)
    texts = []
    for label in y:
        own = rng.choice(words[0], rng.randint(6, 14)).tolist()
        if rng.rand() < (0.95 if label else 0.01):
            own[rng.randint(len(own))] = rng.choice(words[1])
        texts.append(space.join(own))
    return pd.DataFrame({"message": texts, "amount": rng.lognormal(3, 1, n_rows).round(2)}), y
