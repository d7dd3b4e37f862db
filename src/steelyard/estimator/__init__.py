"""What estimators share: base classes, parameters, input checks, folds, cross-fitting, wrapping."""
