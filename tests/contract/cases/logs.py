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


FITTED = {"card-log": (_fit_log, lambda: {"plain": simulate_card_log(60, seed=1, days=20)})}
