import base64
import hashlib
import re
import uuid

import numpy as np
import pandas as pd
import pytest
from messages import CHINESE, PLAIN, messages
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from steelyard.features import TableEncoder, TableSchema
from steelyard.features.text.characters import Characters
from steelyard.numerics.ngrams import SPELLED, find_grams, most_grams
from steelyard.numerics.sparse_linear import BinaryRows

SHOPS = ["TESCO STORES", "SHELL", "AMZN Mktp UK", "Pret A Manger", "UBER *TRIP", "IKEA", "Boots"]
MESSAGES = messages(400)[0]["message"]


def digest(n):
    return hashlib.sha512(str(n).encode()).digest()


def letters(n, count):
    return "".join(chr(65 + byte % 26) for byte in digest(n)[:count])


TEXTS = {
    "messages": MESSAGES.get,
    "a few messages, repeated": lambda n: MESSAGES[n % 4],
    "messages among blanks": lambda n: ["ok", None, "n/a"][n % 3] if n % 25 else MESSAGES[n],
    "Chinese": messages(400, words=CHINESE, space="")[0]["message"].get,
    "Hindi": lambda n: " ".join(np.roll(["मेरा", "पैसा", "अभी", "तक", "वापस", "नहीं", "आया", "है"], n)),
    "merchants": lambda n: f"{SHOPS[n % 7]} {n * 37}",
    "log lines": lambda n: f"10.0.{n}.1 ERROR connection to db-{n % 5} timed out after {n} ms",
    "JSON": lambda n: f'{{"event":"{PLAIN[n % 9]}","state":"{PLAIN[n % 7]}","user":{n}}}',
}
CODES = {
    "uuid": lambda n: str(uuid.UUID(bytes=digest(n)[:16])),
    "hash": lambda n: digest(n).hex(),
    "spaced hash": lambda n: digest(n)[: 20 + n % 9].hex(" "),
    "token": lambda n: base64.urlsafe_b64encode(digest(n) * 3).decode(),
    "licence key": lambda n: "-".join(letters(n * 9 + k, 5) for k in range(5)),
    "spaced key": lambda n: " ".join(letters(n * 9 + k, 4) for k in range(5)),
    "reference": lambda n: f"Order no {n * 17}",
    "account": lambda n: f"GB{n % 90 + 10} {letters(n % 9, 4)} 6016 {n:04} 9268 19",
    "postcode": lambda n: f"{letters(n, 2)}{n % 20} {n % 9}{letters(-n, 2)}",
    "email": lambda n: f"{letters(n, 5)}.{letters(-n, 7)}@example.com",
    "labels": lambda n: ["Married, with children", "Never married", "Prefers not to say"][n % 3],
    "recurring names": lambda n: f"{letters(n % 50, 3 + n % 5)} {letters(n % 50 + 99, 6)}",
}


@pytest.mark.parametrize("dtype", ["str", object, "category"])
@pytest.mark.parametrize("name", [*TEXTS, *CODES])
def test_words_are_text_and_codes_are_not(name, dtype):
    cells = pd.Series(map((TEXTS | CODES)[name], range(400)), dtype=dtype)
    kind = TableSchema.fit(cells.to_frame("x")).kinds["x"]
    assert kind == ("text" if name in TEXTS else "category")


def test_a_stray_message_is_no_level_of_a_category():
    cells = ["web", "shop", "phone", "post"] * 20 + [MESSAGES[0]]
    (column,) = TableSchema.fit(pd.DataFrame({"channel": cells})).columns
    assert sorted(column.without_rare_levels(5).levels) == ["phone", "post", "shop", "web"]


def grams_of(text):
    characters = Characters.of([text])
    grams = np.empty((most_grams(len(text)) + 50, 3), np.int32)
    return grams[: find_grams(characters.points, characters.types, grams)]


def test_grams_are_those_of_a_plain_reference():
    rng = np.random.default_rng(0)
    for length in [*range(1, 40), 3 * SPELLED]:
        text = "".join(rng.choice(list("ab1 ,投诉"), length)).strip() or "1"
        grams = grams_of(text)
        assert len(grams) <= most_grams(len(text))
        words = re.findall(r"[ab1]+|\S", text)
        assert (grams[:, 0] % 2 == 0).sum() == 2 * len(words) + sum("1" in x for x in words) + 1
        padded = [f" {word} " for word in text[:SPELLED].split()]
        runs = [x[at : at + n] for x in padded for n in range(2, 6) for at in range(len(x) - n + 1)]
        odd = grams[grams[:, 0] % 2 == 1, 0]
        assert len(odd) == len(runs)
        assert len(set(odd)) == pytest.approx(len(set(runs)), rel=0.005)  # A few may collide.


def test_case_width_and_spacing_change_no_gram():
    assert set(grams_of("Ｆｒｅｅ\u00a0 ПРИЗ’s")[:, 0]) == set(grams_of("free приз's")[:, 0])


def test_the_sparse_machine_is_liblinears():
    rng = np.random.default_rng(0)
    ones = sparse.csr_matrix(rng.random((200, 60)) < 0.1, dtype=float)
    y = ones @ rng.normal(size=60) + rng.normal(size=200) > 0.5
    scales, weights, rows = rng.uniform(0, 2, 60), rng.uniform(0.5, 2, 200), np.arange(200)
    bags = BinaryRows(ones.indices, ones.indptr.astype(np.intp), 60)
    terms, intercept = bags.fit(rows, y, 0.7 * weights, scales, tol=1e-6)

    X = normalize(ones @ sparse.diags(scales)).toarray()
    X -= X.mean(axis=0)
    peer = LinearSVC(C=0.7, intercept_scaling=0.5, tol=1e-9).fit(X, y, sample_weight=weights)
    found = bags.scores(rows, terms[:, None])[:, 0] + intercept
    np.testing.assert_allclose(found, peer.decision_function(X), atol=1e-3)


def test_the_encoder_marks_common_words_without_naming_them():
    encoder = TableEncoder().fit(MESSAGES.to_frame())
    assert not any(word in " ".join(encoder.get_feature_names_out()) for word in PLAIN)
    encoded = encoder.transform(MESSAGES.to_frame())
    has_word = MESSAGES.str.contains("garden").to_numpy()
    assert (encoded == has_word[:, None]).all(axis=0).any()
