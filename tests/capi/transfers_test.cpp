#include <numeric>

#include "fixture.hpp"

namespace {

using Numbers = std::array<int, 6>;

struct OnHost {
  [[nodiscard]] copyplan_status submit(const copyplan_tensor_transfer& tensor) const {
    const copyplan_submission submission{nullptr, 0, &tensor, 1, false};
    return copyplan_submit_all(backend.get(), &submission, nullptr);
  }
  [[nodiscard]] copyplan_status submit(const copyplan_strided* strided) const {
    const copyplan_transfer transfer{from, to, nullptr, 0, strided};
    return copyplan_submit(backend.get(), &transfer, 1, nullptr);
  }

  Owner<copyplan_backend> backend = own(copyplan_backend_destroy, copyplan_host_create, 0U);
  Numbers source{0, 1, 2, 3, 4, 5};
  Numbers target{};
  copyplan_storage from{kHost, source.data(), sizeof source};
  copyplan_storage to{kHost, target.data(), sizeof target};
  copyplan_shape transposed{0, 0, 4, 2, {{2, 12, 4}, {3, 4, 8}}};
};

TEST_CASE_FIXTURE(OnHost,
                  "zeros are one row, one plane and dense, but a transfer names something") {
  copyplan_strided rows{};
  CHECK_STATUS(INVALID_ARGUMENT, "names nothing", submit(nullptr));
  CHECK_STATUS(INVALID_ARGUMENT, "names nothing", submit(&rows));
  CHECK_STATUS(INVALID_ARGUMENT, "names nothing", submit({from, to, {}, 0, {}, {}}));
  rows.width = 8;
  CHECK_OK(submit(&rows));
  CHECK((target == Numbers{0, 1}));
  rows.rows = 2;
  rows.from_pitch.row = 12;
  CHECK_OK(submit(&rows));
  CHECK((target == Numbers{0, 1, 3, 4}));
}

TEST_CASE_FIXTURE(OnHost, "tensors are permuted, gathered and scattered") {
  CHECK_OK(submit({from, to, transposed, 0, {}, {}}));
  CHECK((target == Numbers{0, 3, 1, 4, 2, 5}));

  std::array<std::int64_t, 3> list{-1, 0, 2};
  const copyplan_table listed{3, 8, kHost, list.data(), COPYPLAN_INT64, true};
  const copyplan_table in_order{3, 8, kHost, nullptr, COPYPLAN_NO_INDICES, false};
  const copyplan_shape pair{0, 0, 8, 0, {}};
  CHECK_OK(submit({from, to, pair, 3, listed, in_order}));
  CHECK((target == Numbers{4, 5, 0, 1, 4, 5}));
  CHECK_OK(submit({from, to, pair, 3, in_order, listed}));
  CHECK((target == Numbers{2, 3, 0, 1, 4, 5}));
  list[1] = 3;
  CHECK_STATUS(INVALID_ARGUMENT, "index 3", submit({from, to, pair, 3, listed, in_order}));
  transposed.axis_count = 9;
  CHECK_STATUS(TOO_LARGE, "8 axes", submit({from, to, transposed, 0, {}, {}}));
}

TEST_CASE_FIXTURE(OnHost, "a submission can be prepared, and its checks waived") {
  to.bytes = 4;  // Less than it has.
  const copyplan_tensor_transfer tensor{from, to, transposed, 0, {}, {}};
  copyplan_submission submission{nullptr, 0, &tensor, 1, false};
  CHECK_STATUS(INVALID_ARGUMENT, "reaches",
               copyplan_submit_all(backend.get(), &submission, nullptr));
  submission.waives_checks = true;
  const auto prepared =
      own(copyplan_prepared_destroy, copyplan_prepare, backend.get(), &submission);
  backend.reset();
  source[3] = 9;
  CHECK_OK(copyplan_prepared_submit(prepared.get(), nullptr));
  CHECK((target == Numbers{0, 9, 1, 4, 2, 5}));
}

TEST_CASE_FIXTURE(OnHost, "a region is filled") {
  const copyplan_shape odd{0, 4, 4, 1, {{3, 0, 8}}};
  const int value = 7;
  CHECK_OK(copyplan_fill(backend.get(), &to, &odd, &value, sizeof value, nullptr));
  CHECK((target == Numbers{0, 7, 0, 7, 0, 7}));
}

}  // namespace
