"""What estimators share: base classes, input checks, folds, cross-fitting and wrapping."""
