def fit_outline(rows, seed):
    raise NotImplementedError
