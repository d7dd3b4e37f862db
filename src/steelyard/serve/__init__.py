"""The scoring service behind `steelyard serve`.

A request passes from `app` (the routes) to `service` (repeats and the record) and then to
`served_model` (history and limits), which decides through `Predictor` and its `Policy`.
"""
