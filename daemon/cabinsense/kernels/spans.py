"""Runs of steps in which an event is active."""

from typing import Annotated

from cabinsense.kernels.arrays import Floats, Frames, Indices
from cabinsense.kernels.compiling import kernel


@kernel
def extend_runs(
    activity: Frames,
    first_step: int,
    threshold: float,
    fade: float,
    bridge: int,
    runs: Annotated[Indices, 3],
    counts: Indices,
    peaks: Floats,
) -> None:
    """`runs` is (events, slots, start and end). Until an event has a run, slot 0 holds its most active step."""
    for event in range(len(counts)):
        for row in range(len(activity)):
            step, count = first_step + row, counts[event]
            height = activity[row, event] - threshold
            if height > 0 and height > fade * peaks[event]:
                if count == 0 or (step - runs[event, count - 1, 1] > bridge and count < runs.shape[1]):
                    runs[event, count, 0] = step
                    counts[event] += 1
                runs[event, counts[event] - 1, 1] = step + 1
            elif count == 0 and height > peaks[event]:
                runs[event, 0, 0], runs[event, 0, 1] = step, step + 1
            peaks[event] = max(peaks[event], height)
