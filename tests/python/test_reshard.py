"""State dicts, plans without tensors, and refusals."""

import pytest

import copyplan
from copyplan import Shard

np = pytest.importorskip("numpy")


def test_a_state_dict_moves_at_once_with_scalars_and_tied_weights() -> None:
    weight = np.arange(24.0).reshape(4, 6)
    tied, step = np.zeros((4, 3)), np.zeros((), int)
    copyplan.reshard(
        {"embed": Shard(tied, (0, 3)), "head": Shard(tied, (0, 3)), "step": step},
        {
            "embed": weight,
            "head": [Shard(weight[:1], (0, 0)), Shard(weight[1:], (1, 0))],
            "step": np.array(7),
            "unused": weight,
        },
    )
    assert (tied == weight[:, 3:]).all()
    assert step == 7


def test_a_shard_that_is_in_place_already_stays() -> None:
    whole = np.zeros((4, 4))
    whole[:2] = 1
    copyplan.reshard(whole, [Shard(whole[:2], (0, 0)), Shard(np.full((2, 4), 2.0), (2, 0))])
    assert whole[:, 0].tolist() == [1, 1, 2, 2]


def test_a_plan_lists_copies_for_a_transport_of_your_own() -> None:
    rows = [Shard.described((2, 6), (2 * i, 0), element_bytes=4) for i in range(2)]
    columns = [Shard.described((4, 3), (0, 3 * i), element_bytes=4) for i in range(2)]
    copies = copyplan.plan_reshard({"a": columns, "b": columns[0]}, {"b": rows, "a": rows})
    copies = np.sort(copies, order=["tensor", "dst", "src"])
    assert copies["tensor"].tolist() == [0, 0, 0, 0, 1, 1]
    last = copies[3]
    assert (last["src"], last["dst"]) == (1, 1)
    assert (last["begin"].tolist(), last["end"].tolist()) == ([2, 3], [4, 6])
    assert (last["src_offset"], last["dst_offset"], last["bytes"]) == (12, 24, 24)
    assert len(copyplan.plan_reshard({}, {})) == 0


def test_replicated_sources_share_the_work() -> None:
    def whole_on(gpu: int) -> Shard:
        return Shard.described((1 << 24,), (0,), memory=f"gpu{gpu}")

    copies = copyplan.plan_reshard([whole_on(2), whole_on(3)], [whole_on(0), whole_on(1)])
    assert np.bincount(copies["src"], copies["bytes"]).tolist() == [1 << 24] * 2


def test_a_refusal_names_the_tensor_and_changes_nothing() -> None:
    good, dst = np.zeros(4), np.zeros(4)
    with pytest.raises(copyplan.Error, match=r"'w'.*\[3, 4\)") as refusal:
        copyplan.reshard({"v": good, "w": dst}, {"v": np.ones(4), "w": np.ones(3)})
    assert (refusal.value.code, refusal.value.range) == ("uninitialized", (3, 4))
    assert not good.any()
    with pytest.raises(copyplan.Error, match="'w'"):
        copyplan.reshard({"w": dst}, {})
    with pytest.raises(ValueError, match="float64 and int64"):
        copyplan.reshard(dst, np.ones(4, "i8"))
    with pytest.raises(ValueError, match=r"the offset \(0, 0\)"):
        copyplan.reshard(Shard(dst, (0, 0)), good)
    with pytest.raises(ValueError, match="only described"):
        copyplan.reshard(dst, Shard.described((4,), (0,)))
    with pytest.raises(ValueError, match=r"dst\['w'\] is read-only"):
        copyplan.reshard({"w": b"ab"}, {"w": b"cd"})
