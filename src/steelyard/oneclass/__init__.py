"""Descriptions of a single class, and a classifier built on them."""

from steelyard.oneclass.classifier import OneClassClassifier
from steelyard.oneclass.clusters import ClusterDescription
from steelyard.oneclass.density import DensityDescription
from steelyard.oneclass.support import SVDD, OneClassSVM

__all__ = ["SVDD", "ClusterDescription", "DensityDescription", "OneClassClassifier", "OneClassSVM"]
