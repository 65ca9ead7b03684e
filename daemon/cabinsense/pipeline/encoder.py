"""The causal encoder between the frames and the Gaussians.

Its graph takes frames and then any number of states, which start at zero. It returns the encoded steps, their
activity, their measurements if it makes any, and the new states in the same order.
"""

import numpy as np

from cabinsense.kernels.arrays import Frames
from cabinsense.pipeline.graphs import open_graph


class Encoder:
    def __init__(self, content: bytes, stride: int) -> None:
        self.graph = open_graph(content)
        self.stride = stride
        frames, *states = self.graph.get_inputs()
        self.input_names = [frames.name, *(state.name for state in states)]
        self.output_names = [output.name for output in self.graph.get_outputs()]
        self.first_states = [np.zeros(state.shape, np.float32) for state in states]


class EncoderStream:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._states = encoder.first_states
        self._waiting: Frames | None = None  # fewer frames than make a step

    def push(self, frames: Frames) -> list[Frames] | None:
        """The graph's outputs for the steps that these frames complete, or None if they complete none."""
        encoder = self._encoder
        if self._waiting is not None:
            frames = np.concatenate((self._waiting, frames))
        ready = len(frames) - len(frames) % encoder.stride
        self._waiting = frames[ready:] if ready < len(frames) else None
        if not ready:
            return None
        inputs = dict(zip(encoder.input_names, (frames[:ready], *self._states), strict=True))
        outputs: list[Frames] = encoder.graph.run(encoder.output_names, inputs)
        first_state = len(outputs) - len(self._states)
        self._states = outputs[first_state:]
        return outputs[:first_state]
