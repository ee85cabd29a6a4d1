"""GroupLens's million ratings of films.

A sample is [user, gender, age, job, film, categories, title's words, [2 * stars - 5]].
"""

import functools
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from oarlock.dataset import common
from oarlock.reader import Reader

__all__ = [
    "age_table",
    "get_movie_title_dict",
    "max_job_id",
    "max_movie_id",
    "max_user_id",
    "movie_categories",
    "movie_info",
    "test",
    "train",
    "user_info",
]

age_table = [1, 18, 25, 35, 45, 50, 56]


class MovieInfo:
    def __init__(self, index: str, title: str, categories: str) -> None:
        self.index, self.categories = int(index), categories.split("|")
        self.title = title.rpartition("(")[0]  # Without the year.


class UserInfo:
    def __init__(self, index: str, gender: str, age: str, job_id: str, _zip_code: str) -> None:
        self.index, self.is_male = int(index), gender == "M"
        self.age, self.job_id = age_table.index(int(age)), int(job_id)


class _Tables(NamedTuple):
    movies: dict[int, MovieInfo]
    users: dict[int, UserInfo]
    categories: dict[str, int]
    words: dict[str, int]
    ratings: list[tuple[UserInfo, MovieInfo, float]]


def _numbered(names: Iterable[str]) -> dict[str, int]:
    return {name: index for index, name in enumerate(sorted(set(names)))}


@functools.lru_cache(maxsize=1)
def _read(path: str) -> _Tables:
    with common._reading(path, "the tables of ml-1m"), zipfile.ZipFile(path) as archive:

        def rows(name: str) -> list[list[str]]:
            return [
                line.decode("latin-1").split("::")
                for line in archive.read(f"ml-1m/{name}.dat").splitlines()
                if line.strip()
            ]

        movies = {int(row[0]): MovieInfo(*row) for row in rows("movies")}
        users = {int(row[0]): UserInfo(*row) for row in rows("users")}
        ratings = [
            (users[int(user)], movies[int(movie)], float(stars))
            for user, movie, stars, _ in rows("ratings")
        ]
    categories = _numbered(name for movie in movies.values() for name in movie.categories)
    words = _numbered(word for movie in movies.values() for word in movie.title.lower().split())
    return _Tables(movies, users, categories, words, ratings)


def _tables() -> _Tables:
    url = "https://dataset.bj.bcebos.com/movielens%2Fml-1m.zip"
    return _read(common.download(url, "movielens", "c4d9eecfca2ab87c1945afe126590906"))


def _reader(for_test: bool) -> Reader:
    tables = _tables()
    is_test = np.random.RandomState(0).random_sample(len(tables.ratings)) < 0.1

    def samples() -> Iterator[list[Any]]:
        for index in np.flatnonzero(is_test == for_test):
            user, movie, stars = tables.ratings[index]
            yield [
                *(user.index, int(not user.is_male), user.age, user.job_id, movie.index),
                [tables.categories[name] for name in movie.categories],
                [tables.words[word] for word in movie.title.lower().split()],
                [2 * stars - 5],
            ]

    return samples


def train() -> Reader:
    return _reader(for_test=False)


def test() -> Reader:
    """A tenth of the ratings."""
    return _reader(for_test=True)


def movie_info() -> dict[int, MovieInfo]:
    return _tables().movies


def user_info() -> dict[int, UserInfo]:
    return _tables().users


def movie_categories() -> dict[str, int]:
    return _tables().categories


def get_movie_title_dict() -> dict[str, int]:
    return _tables().words


def max_movie_id() -> int:
    return max(movie_info())


def max_user_id() -> int:
    return max(user_info())


def max_job_id() -> int:
    return max(user.job_id for user in user_info().values())
