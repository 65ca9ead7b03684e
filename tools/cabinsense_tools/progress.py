"""Progress bars, shown only on a terminal and only for work that takes a while."""

from collections.abc import Iterable, Iterator

from tqdm import tqdm


def progress[Item](items: Iterable[Item], what: str, total: int | None = None) -> Iterator[Item]:
    yield from tqdm(items, desc=what, total=total, disable=None, delay=0.5, leave=False)
