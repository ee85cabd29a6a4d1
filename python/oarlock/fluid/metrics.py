"""Metrics that add up fetched results over batches."""

import abc
import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oarlock.errors import InvalidValueError, StateError

__all__ = [
    "Accuracy",
    "Auc",
    "ChunkEvaluator",
    "CompositeMetric",
    "EditDistance",
    "MetricBase",
    "Precision",
    "Recall",
]


def _share(part: Any, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def _number(value: ArrayLike) -> Any:
    if np.size(value) != 1:
        raise InvalidValueError(f"expected one number, but got the shape {np.shape(value)}")
    return np.asarray(value).item()


def _paired(scores: ArrayLike, labels: ArrayLike) -> tuple[Any, Any]:
    if np.size(scores) != np.size(labels):
        raise InvalidValueError(f"expected {np.size(scores)} labels, but got {np.size(labels)}")
    return np.ravel(scores), np.ravel(labels) == 1


class MetricBase(abc.ABC):
    """Its state is its attributes that do not begin with `_`."""

    def __init__(self, name: str | None = None) -> None:
        self._name = name or type(self).__name__

    def __str__(self) -> str:
        return self._name

    def _states(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def reset(self) -> None:
        for name, value in self._states().items():
            is_number = isinstance(value, int | float | np.ndarray | np.generic)
            setattr(self, name, np.zeros_like(value)[()] if is_number else None)

    def get_config(self) -> dict[str, Any]:
        return {"name": self._name, "states": copy.deepcopy(self._states())}

    @abc.abstractmethod
    def eval(self) -> Any:
        """The metric of all that update() was given since the last reset."""


class CompositeMetric(MetricBase):
    """Several metrics of the same predictions and labels."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self._metrics: list[Any] = []

    def add_metric(self, metric: MetricBase) -> None:
        self._metrics.append(metric)

    def update(self, preds: ArrayLike, labels: ArrayLike) -> None:
        for metric in self._metrics:
            metric.update(preds, labels)

    def reset(self) -> None:
        for metric in self._metrics:
            metric.reset()

    def eval(self) -> list[Any]:
        return [metric.eval() for metric in self._metrics]


class _Confusion(MetricBase):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.tp = self.fp = self.fn = 0

    def update(self, preds: ArrayLike, labels: ArrayLike) -> None:
        """Takes chances of class 1, and labels of 0 or 1."""
        scores, truth = _paired(preds, labels)
        guess = np.rint(scores) == 1
        self.tp += int((guess & truth).sum())
        self.fp += int((guess & ~truth).sum())
        self.fn += int((~guess & truth).sum())


class Precision(_Confusion):
    def eval(self) -> float:
        return _share(self.tp, self.tp + self.fp)


class Recall(_Confusion):
    def eval(self) -> float:
        return _share(self.tp, self.tp + self.fn)


class Accuracy(MetricBase):
    """The weighted mean of the batches' values."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.value = self.weight = 0.0

    def update(self, value: ArrayLike, weight: ArrayLike) -> None:
        self.value += _number(value) * _number(weight)
        self.weight += _number(weight)

    def eval(self) -> float:
        if not self.weight:
            raise StateError(f"{self} has no value before an update")
        return self.value / self.weight


class ChunkEvaluator(MetricBase):
    """Precision, recall and F1, from the counts of layers.chunk_eval."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.num_infer_chunks = self.num_label_chunks = self.num_correct_chunks = 0

    def update(
        self,
        num_infer_chunks: ArrayLike,
        num_label_chunks: ArrayLike,
        num_correct_chunks: ArrayLike,
    ) -> None:
        self.num_infer_chunks += _number(num_infer_chunks)
        self.num_label_chunks += _number(num_label_chunks)
        self.num_correct_chunks += _number(num_correct_chunks)

    def eval(self) -> tuple[float, float, float]:
        right, found, true = self.num_correct_chunks, self.num_infer_chunks, self.num_label_chunks
        return _share(right, found), _share(right, true), _share(2 * right, found + true)


class EditDistance(MetricBase):
    """The mean distance and the share of wrong sequences, from layers.edit_distance."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.total_distance, self.seq_num, self.instance_error = 0.0, 0, 0

    def update(self, distances: ArrayLike, seq_num: ArrayLike) -> None:
        self.total_distance += float(np.asarray(distances).sum())
        self.instance_error += int(np.count_nonzero(distances))
        self.seq_num += _number(seq_num)

    def eval(self) -> tuple[float, float]:
        if not self.seq_num:
            raise StateError(f"{self} has no value before an update")
        return self.total_distance / self.seq_num, self.instance_error / self.seq_num


class Auc(MetricBase):
    """The area under the ROC curve, from histograms of the chances in the last column."""

    def __init__(
        self, name: str | None = None, curve: str = "ROC", num_thresholds: int = 4095
    ) -> None:
        super().__init__(name)
        if curve != "ROC":
            raise InvalidValueError(f"Auc: curve must be 'ROC', but got {curve!r}")
        self.histograms = np.zeros((2, num_thresholds + 1))

    def update(self, preds: ArrayLike, labels: ArrayLike) -> None:
        scores, truth = _paired(np.asarray(preds)[:, -1], labels)
        if not ((scores >= 0) & (scores <= 1)).all():
            raise InvalidValueError(
                f"Auc: expected chances, but got {scores.min()} to {scores.max()}"
            )
        bins = (scores * (self.histograms.shape[1] - 1)).astype(int)
        np.add.at(self.histograms, (truth.astype(int), bins), 1)

    def eval(self) -> float:
        negatives, positives = self.histograms
        return _share(
            positives @ (negatives.cumsum() - negatives / 2), positives.sum() * negatives.sum()
        )
