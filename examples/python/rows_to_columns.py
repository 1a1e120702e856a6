"""Reshards a weight from four row shards to two column shards, after each of a few updates."""

import numpy as np

import copyplan
from copyplan import Shard

rows = [np.zeros((16, 48), "f4") for _ in range(4)]
columns = [np.zeros((64, 24), "f4") for _ in range(2)]

src = {"weight": [Shard(part, (16 * i, 0)) for i, part in enumerate(rows)]}
dst = {"weight": [Shard(part, (0, 24 * i)) for i, part in enumerate(columns)]}
copyplan.reshard(dst, src)

resharding = copyplan.Resharding(dst, src)
for _ in range(3):
    for part in rows:
        part += np.random.default_rng().random(part.shape, "f4")
    resharding.run()
    assert (np.hstack(columns) == np.vstack(rows)).all()

assert copyplan.plan_reshard(dst, src)["bytes"].tolist() == [16 * 24 * 4] * 8
