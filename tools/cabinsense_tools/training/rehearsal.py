"""The order in which batches are trained on. Mixing is dear, so each batch waits on disk to be used again.

A batch that comes back soon is learnt by heart, at the cost of all other windows. After a few thousand steps it has
been forgotten, and is nearly as good as a new one.
"""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from cabinsense_tools.files.outputs import replacing
from cabinsense_tools.training.batches import Batch
from cabinsense_tools.training.recipe import Schedule

Tensors = dict[str, Tensor]

_WORKERS = 2
_AHEAD = 16  # batches that each worker may have ready


class Rehearsal(Dataset[int]):
    """Batches are numbered, and `make` gives the same one for a number every time. So `folder` is only a cache."""

    def __init__(self, make: Callable[[int], Batch], schedule: Schedule, folder: Path, is_resumed: bool) -> None:
        self._make, self._schedule, self._folder = make, schedule, folder
        if folder.exists() and not is_resumed:  # it may come from another recipe
            self.discard()
        folder.mkdir(exist_ok=True)

    def __getitem__(self, number: int) -> int:
        """Make sure that the batch is on disk."""
        if not self._path(number).exists():
            with replacing(self._path(number)) as draft:
                torch.save({name: torch.from_numpy(array) for name, array in self._make(number).items()}, draft)
        return number

    def from_number(self, first: int) -> Iterator[list[Tensors]]:
        """For each number, its new batch and then the older ones whose turn has come again."""
        schedule = self._schedule
        gap, numbers = schedule.pass_gap * schedule.batches, range(first, schedule.total_rounds * schedule.batches)
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=numbers,
            num_workers=_WORKERS,
            prefetch_factor=_AHEAD,
            multiprocessing_context="fork",  # only forked workers share the sources, which are gigabytes
            generator=torch.Generator(),  # drawing from torch's own would change the dropout of a resumed run
        )
        for new in loader:
            due = range(new, -1, -gap)[: schedule.passes]
            yield [self._load(number) for number in due]
            if len(due) == schedule.passes:
                self._path(due[-1]).unlink()

    def discard(self) -> None:
        shutil.rmtree(self._folder)

    def _load(self, number: int) -> Tensors:
        batch = torch.load(self._path(self[number]), weights_only=True, mmap=True)
        return {name: values.to(torch.float32, copy=True) for name, values in batch.items()}

    def _path(self, number: int) -> Path:
        return self._folder / f"{number}.pt"
