"""How well scores match the chance of being right, and the fit that makes them do so."""

import numpy as np

RIGHT = 0.5  # the F1 from which an answer counts as right
BINS = 10


def calibration_error(scores: np.ndarray, right: np.ndarray) -> float:
    """The expected calibration error, over bins of equal width."""
    bins = np.minimum((scores * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, scores - right)).sum() / len(scores))


def fit_logistic(features: np.ndarray, right: np.ndarray) -> list[float]:
    """The weights of `sigmoid(features @ weights)`, by damped Newton steps."""
    weights = np.zeros(features.shape[1])
    for _ in range(50):
        chance = sigmoid(features @ weights)
        curvature = features.T @ (features * (chance * (1 - chance))[:, None])
        slope = features.T @ (chance - right) + weights
        weights -= np.linalg.solve(curvature + np.eye(len(weights)), slope)
    return [float(weight) for weight in weights]


def sigmoid(x: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))
