"""What `copy` takes, and what it refuses."""

import os
import threading
import time
from typing import Any

import pytest

import copyplan

np = pytest.importorskip("numpy")


class OnlyDlpack:
    def __init__(self, array: Any) -> None:
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def test_buffers_and_dlpack_mix() -> None:
    dst = bytearray(3)
    assert copyplan.copy(dst, OnlyDlpack(np.arange(6, dtype="u1")[::-2])).ready()
    assert dst == b"\5\3\1"
    array = np.zeros(3, "u1")
    copyplan.copy(OnlyDlpack(array), b"abc")
    assert array.tobytes() == b"abc"


def test_a_field_of_packed_records_has_strides_that_are_not_whole_elements() -> None:
    records = np.zeros(4, [("flag", "u1"), ("Order", "f4")])
    copyplan.copy(records["Order"], np.arange(4, dtype="f4"))
    other = np.empty_like(records)
    copyplan.copy(other, records)
    assert other.tolist() == [(0, 0), (0, 1), (0, 2), (0, 3)]


def test_lists_share_their_indices() -> None:
    layers = [np.arange(12).reshape(4, 3) + 100 * layer for layer in range(3)]
    saved = [np.zeros((2, 3), int) for _ in layers]
    copyplan.copy(saved, layers, dst_index=range(2), src_index=[3, 0])
    assert all((mine == layer[[3, 0]]).all() for mine, layer in zip(saved, layers, strict=True))


def test_a_source_may_be_broadcast_and_have_many_dimensions() -> None:
    dst = np.zeros((2,) * 12)
    copyplan.copy(dst, np.broadcast_to(np.arange(2.0), dst.shape))
    assert (dst == np.arange(2.0)).all()


@pytest.mark.parametrize(
    ("dst", "src", "more", "words"),
    [
        (np.zeros((2, 3)), np.ones((3, 2)), {}, r"shape \(2, 3\), but src has shape \(3, 2\)"),
        (np.zeros(2, "f4"), np.ones(2, "i4"), {}, "dtype float32, but src has int32"),
        (np.zeros(2, ">i4"), np.ones(2, "<i4"), {}, "dtype"),
        (b"ab", b"cd", {}, "dst is read-only"),
        (OnlyDlpack(np.frombuffer(b"ab", "u1")), b"cd", {}, "dst is read-only"),
        (np.zeros(2, object), np.ones(2, object), {}, "Python objects"),
        ([np.zeros(2)], [], {}, "dst has 1 tensors, but src has 0"),
        ([np.zeros(1), np.zeros(2)], [np.ones(1), np.ones(3)], {}, r"dst\[1\] has shape"),
        (np.zeros(2), np.ones(4), {"src_index": [0, 4]}, "4"),
        (np.zeros(2), np.ones(4), {"src_index": [0, -5]}, "-5"),
        (np.zeros(1), np.ones(0), {"src_index": [0]}, "out of range"),
        (np.zeros(2), np.ones(4), {"src_index": [0]}, r"once indexed, has shape \(1,\)"),
        (np.zeros(2), np.ones(2), {"src_index": [True, True]}, "mask"),
        (np.zeros(2), np.ones(2), {"src_index": np.ones(2)}, "integers"),
        (np.zeros(2), np.ones(2), {"src_index": [0, 1], "axis": 1}, "no axis 1"),
    ],
)
def test_a_refusal_names_its_cause(dst: Any, src: Any, more: dict[str, Any], words: str) -> None:
    with pytest.raises(ValueError, match=words):
        copyplan.copy(dst, src, **more)
    if isinstance(dst, np.ndarray):
        assert not dst.any()


def test_what_is_no_tensor_is_a_type_error() -> None:
    with pytest.raises(TypeError, match="src is a list"):
        copyplan.copy(np.zeros(2), [1.0, 2.0])


def test_other_threads_run_during_a_copy() -> None:
    src = np.ones(1 << 26, "u1")
    dst = np.zeros_like(src)
    partly_done = False
    for _ in range(20):
        dst[:] = 0
        thread = threading.Thread(target=copyplan.copy, args=(dst[::2], src[::2]))
        thread.start()
        while thread.is_alive() and not partly_done:
            partly_done = len(set(dst[:: 1 << 20].tobytes())) > 1
            time.sleep(0)
        thread.join()
        if partly_done:
            break
    assert partly_done


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_copies_too() -> None:
    src = np.ones(1 << 24, "u1")
    copyplan.copy(np.zeros_like(src), src)
    child = os.fork()
    if child == 0:
        dst = np.zeros_like(src)
        copyplan.copy(dst, src)
        os._exit(0 if dst.all() else 1)
    assert os.waitpid(child, 0)[1] == 0
