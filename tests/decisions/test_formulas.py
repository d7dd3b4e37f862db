import numpy as np
import pandas as pd
import pytest

from steelyard import Costs, InputError
from steelyard.decisions.pricing import cost_cells, match_costs

RNG = np.random.default_rng(0)
NAMES = ["amount", "recovery", "rate", "term", "fee", "month", "loan amount", "a-b", "5", "金额"]
TABLE = pd.DataFrame(RNG.uniform(0.1, 900, (20, len(NAMES))), columns=NAMES)
T = {name: column.to_numpy() for name, column in TABLE.items()}


def misses(formula, table=TABLE):
    costs = match_costs(Costs.binary(1, fn=formula, fp=1), [0, 1], table)
    return cost_cells(costs, table)[:, 1, 0]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("0.6*amount*(1-recovery)", 0.6 * T["amount"] * (1 - T["recovery"])),
        ("amount*rate*term/12", T["amount"] * T["rate"] * T["term"] / 12),
        ("min(amount, 500)+15", np.minimum(T["amount"], 500) + 15),
        ("MAX(fee, rate, 1e2)", np.maximum(np.maximum(T["fee"], T["rate"]), 100)),
        ("amount - fee - rate / 2 / term", T["amount"] - T["fee"] - T["rate"] / 2 / T["term"]),
        ("-(fee + 1) * -rate", (T["fee"] + 1) * T["rate"]),
        ('"loan amount" * rate', T["loan amount"] * T["rate"]),
        ("rate * Loan Amount / 5", T["loan amount"] * T["rate"] / 5),
        ("`5` / '金额'", T["5"] / T["金额"]),
        ("a-b * fee", T["a-b"] * T["fee"]),
        ("2*a-b+1", 2 * T["a-b"] + 1),
        ("2*5", 2 * T["5"]),
        ("fee/month", T["fee"] / T["month"]),
        ("12*30", 360),
    ],
)
def test_a_formula_is_its_arithmetic(formula, expected):
    np.testing.assert_allclose(misses(formula), expected)


@pytest.mark.parametrize("name", ["fee/month", "amount (EUR", "min(fee)", "rate %", "fee*month"])
def test_a_column_with_signs_in_its_name_wins(name):
    table = TABLE.assign(**{name: 7.0})
    np.testing.assert_allclose(misses(name, table), 7)
    np.testing.assert_allclose(misses(f"3*{name} + 1", table), 22)
    np.testing.assert_allclose(misses(f"{name} * term", table), 7 * T["term"])


def random_formula(rng, depth):
    if not depth:
        return str(rng.choice(["amount", "fee", "rate", "2.5", "17"]))
    shape = rng.choice(["{} + {}", "{}-{}", "{} * {}", "{}/({}+1e4)", "min({}, {})", "-({})*{}"])
    return shape.format(*(random_formula(rng, rng.integers(depth)) for _ in range(2)))


@pytest.mark.parametrize("seed", range(40))
def test_random_formulas_agree_with_python(seed):
    formula = "fee + " + random_formula(np.random.default_rng(seed), 5)
    np.testing.assert_allclose(misses(formula), eval(formula, {"min": np.minimum}, T))


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        ("amount * (1 - recovery", r"character 23: a closing bracket is due"),
        ("amount ** 2", r"character 9: a number, a column or a bracket is due.\n.*\n {10}\^"),
        ("amount^2", r"character 7: \+, -, \* or / is due"),
        ("__import__('os').getpid()", "character 1: '__import__' is no function"),
        ("min(amount)", "needs a comma"),
        ('2 * "loan amount', "never closed"),
        ("(" * 30 + "fee" + ")" * 30, "nested more than 20 deep"),
        ("fee+" * 300 + "1", "the limit is 1,000"),
        ("1/0", "must be finite"),
        ("amount * recovry", "no column 'recovry'.*Did you mean 'recovery'"),
    ],
)
def test_a_bad_formula_is_refused_at_its_place(formula, said):
    with pytest.raises(InputError, match=said):
        misses(formula)


def test_a_result_that_is_not_finite_is_refused_by_row():
    table = TABLE.assign(term=np.where(np.arange(20) == 6, 0, 12))
    with pytest.raises(InputError, match=r"'amount/term' is not finite in row 7, .* term is 0"):
        misses("amount/term", table)


def test_large_and_small_costs_have_no_exponent():
    assert "fn=12000000000000, fp=0.00000012" in repr(Costs.binary(1, fn=1.2e13, fp=1.2e-7))
