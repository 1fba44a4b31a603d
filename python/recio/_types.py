"""Type aliases that several modules share."""

import os
from typing import TYPE_CHECKING, Any, TypeAlias

StrPath: TypeAlias = str | os.PathLike[str]
Key: TypeAlias = int | str

if TYPE_CHECKING:
    import numpy as np
    from typing_extensions import Buffer as _Buffer

    Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
    Buffer: TypeAlias = _Buffer | Array
else:
    # NumPy takes longer to import than a small command takes to run.
    Array = Buffer = Any
