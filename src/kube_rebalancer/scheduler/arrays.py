"""Arrays with one entry for each node, in name order."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

# Sizes are capped far above any real machine, so that sums and percentages fit 64 bits.
LARGEST_ALLOCATABLE = 2**55
LARGEST_REQUEST = 2**50
