"""The scoring service behind `steelyard serve`.

A request passes from `app` (the routes) to `service` (repeats, history and limits) and then to
`served_model`, which decides through `auto.predictor.Predictor` and `decisions.policy.Policy`.
"""
