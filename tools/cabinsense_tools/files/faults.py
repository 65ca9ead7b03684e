"""Inputs that failed while the rest of the work went on."""

from collections.abc import Iterable, Iterator

import click

from cabinsense.cli.commands import report_error
from cabinsense.errors import CabinsenseError


class Faults:
    """Each is reported at once, and any of them makes the command end with status 1."""

    def __init__(self) -> None:
        self.count = 0

    def __enter__(self) -> Faults:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if self.count and kind is None:
            raise click.exceptions.Exit(1)

    def report(self, error: CabinsenseError) -> None:
        self.count += 1
        report_error(error)

    def report_errors[Item](self, outcomes: Iterable[Item | CabinsenseError]) -> Iterator[Item]:
        """Report the errors among `outcomes`, and pass on the rest."""
        for outcome in outcomes:
            if isinstance(outcome, CabinsenseError):
                self.report(outcome)
            else:
                yield outcome
