"""Names for the array types that the project passes around."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Indices = NDArray[np.int64]
Frames = Annotated[Floats, 2]  # (frames, values), C order; the number tells a kernel the dimensions
