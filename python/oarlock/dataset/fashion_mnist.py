"""Pictures of clothes, by Zalando Research, in the form of MNIST."""

from oarlock.dataset import _fashion_source, _images, common
from oarlock.reader import Reader

__all__ = ["test", "train"]


def _dataset() -> _images.Dataset:
    if folder := common._own_folder("fashion_mnist"):
        return _images.read_folder(folder, _fashion_source.NAME)
    attempts: list[str] = []
    if dataset := _fashion_source.find(attempts.append, offline=False):
        return dataset
    raise OSError(
        "\n".join(
            [
                "Fashion-MNIST cannot be had. Put its files in $OARLOCK_DATA/fashion_mnist.",
                *attempts,
            ]
        )
    )


def train() -> Reader:
    return _dataset().train.samples


def test() -> Reader:
    return _dataset().test.samples
