import numpy as np

from steelyard import AutoCostClassifier
from steelyard.values.roles import ColumnRoles


def test_one_column_or_several_are_held_alike():
    assert ColumnRoles(drop="id", keep=None, text=np.array(["note"])) == ColumnRoles(
        drop=["id"], text=("note",)
    )


def test_roles_go_to_an_estimator_and_back():
    roles = ColumnRoles(drop=[0, "id"], entities="card", time="when", label_delay="7d")
    model = AutoCostClassifier(**roles.parameters())
    assert (model.drop, model.keep) == ([0, "id"], None)
    assert ColumnRoles.of(model) == roles
    assert roles.is_log
    assert not ColumnRoles(time="when").is_log


def test_named_columns_come_with_their_options():
    roles = ColumnRoles(drop=[0, "id"], entities="card", time=False, label_delay="7d")
    assert list(roles.named_columns()) == [("--drop", "id"), ("--entity", "card")]
