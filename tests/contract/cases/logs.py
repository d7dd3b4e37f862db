from steelyard import AutoCostClassifier, Costs
from steelyard.datasets import simulate_card_log


def _fit_log():
    log = simulate_card_log(4000, days=60)
    model = AutoCostClassifier(
        Costs.binary(1, fn="amount", fp=5),
        entities=["customer", "terminal"],
        time="time",
        label_delay="2d",
        method="logistic",
        random_state=0,
    )
    return model.fit(log.drop(columns="fraud"), log["fraud"])


def _with_split_date(log):
    dates = log.pop("time").dt
    return log.assign(year=dates.year, month=dates.month, day=dates.day)


def _fit_split_date():
    log = _with_split_date(simulate_card_log(2000, days=60))
    settings = {"entities": "customer", "time": "year-month-day", "method": "logistic"}
    model = AutoCostClassifier(random_state=0, **settings)
    return model.fit(log.drop(columns="fraud"), log["fraud"])


def _new_rows():
    return simulate_card_log(60, seed=1, days=20)


FITTED = {
    "card-log": (_fit_log, lambda: {"plain": _new_rows()}),
    "split-date": (_fit_split_date, lambda: {"plain": _with_split_date(_new_rows())}),
}
