"""Names for the kinds of arguments that copyplan takes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from copyplan._core import Shard

Tensor: TypeAlias = Any
"""An object with `__dlpack__` or a buffer: from PyTorch, CuPy, NumPy, JAX and so on."""

Tensors: TypeAlias = Tensor | Sequence[Tensor]
Indices: TypeAlias = Tensor | Sequence[int]
_TensorShards: TypeAlias = "Shard | Tensor | Sequence[Shard | Tensor]"
Shards: TypeAlias = "_TensorShards | Mapping[Any, _TensorShards]"

Communicator: TypeAlias = Any
"""An `mpi4py.MPI.Intracomm`."""

Records: TypeAlias = Any
"""A structured NumPy array."""

Range: TypeAlias = tuple[Any, ...]
"""`(begin, end)` in one dimension, and one such pair for each axis in more."""

RangeLike: TypeAlias = Sequence[int] | Sequence[Sequence[int]]
RangesLike: TypeAlias = Iterable[RangeLike] | tuple[int, int]
"""A set of elements: ranges in any order, which may overlap or be empty."""
