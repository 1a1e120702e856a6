"""`reshard` across a communicator. Run it on several ranks; `cuda` puts its shards on a GPU."""

import sys
from typing import Any

import numpy as np
import pytest
from mpi4py import MPI

import copyplan
from copyplan import Shard

comm = MPI.COMM_WORLD
rank, ranks = comm.rank, comm.size
xp: Any = pytest.importorskip("cupy") if "cuda" in sys.argv else np

whole = xp.arange(12 * ranks * ranks, dtype="f4").reshape(3 * ranks, 4 * ranks)
rows = whole[3 * rank : 3 * rank + 3].copy()
columns = xp.zeros((3 * ranks, 4), "f4", order="F")
bias = xp.zeros(5, "i2")
src: dict[str, Any] = {"weight": Shard(rows, (3 * rank, 0))}
if rank == ranks - 1:
    src["bias"] = xp.arange(5, dtype="i2")
dst = {"bias": bias, "weight": Shard(columns, (0, 4 * rank))}

resharding = copyplan.Resharding(dst, src, comm=comm)
for step in range(3):
    resharding.run()
    assert (columns == whole[:, 4 * rank : 4 * rank + 4] + step).all()
    assert bias.tolist() == [0, 1, 2, 3, 4]
    rows += 1

# Only rank 0 has a destination.
gathered = xp.zeros_like(whole)
copyplan.reshard(gathered if rank == 0 else [], Shard(rows, (3 * rank, 0)), comm=comm)
assert rank > 0 or (gathered == whole + 3).all()

# One rank's mistake is every rank's error, so none is left waiting.
with pytest.raises(ValueError, match="on rank 1: dst is read-only"):
    copyplan.reshard(b"ab" if rank == 1 else bytearray(2), b"cd", comm=comm)
with pytest.raises(copyplan.Error, match="'bias'"):
    copyplan.reshard(dst, {"weight": src["weight"]}, comm=comm)
