#include "runtime/fixture.hpp"

namespace copyplan {
namespace {

static_assert(!std::is_copy_constructible_v<Buffer<int>> &&
              !std::is_copy_assignable_v<Buffer<int>>);
static_assert(std::is_nothrow_move_constructible_v<Buffer<int, 2>> &&
              !std::is_copy_constructible_v<Rows<int>>);

TEST_CASE_FIXTURE(OnMock, "a buffer is filled, uploaded, downloaded and copied, whole or in part") {
  Buffer<float> a(runtime, gpu(0), 6);
  a.fill(1);
  a.fill_bytes(0, {4});
  a.upload(std::array{7.0F, 8.0F}, {1, 3});
  a.fill(9, {2, 2});
  CHECK(a.to_vector() == std::vector<float>{1, 7, 8, 1, 0, 0});

  Buffer<float> b(runtime, gpu(1), 3);
  b.copy_from(a, {1, 4}, {}, stream);
  CHECK(mock.counters().queued == 1);
  mock.synchronize(stream);
  mock.launch({}, [view = b.view()] { view[2] = 5; });
  CHECK(b.to_vector({1}) == std::vector<float>{8, 5});
  CHECK(link(gpu(0), gpu(1)).bytes == 12);
}

TEST_CASE_FIXTURE(
    OnMock, "resizing keeps the contents, frees the old block, and on failure changes nothing") {
  auto a = Buffer<int>::from(runtime, gpu(0), counting(4));
  const int* const before = a.data();
  a.resize(4);
  CHECK(a.data() == before);
  a.resize(6, stream);
  CHECK(a.to_vector({0, 4}) == counting(4));
  CHECK(mock.counters().allocated_bytes == 24);
  runtime.set_budget(gpu(0), 40);
  CHECK_REFUSED(out_of_memory, "budget", a.resize(7));
  CHECK(a.size() == 6);
  a.assign(counting(2));
  CHECK(a.to_vector() == counting(2));
  CHECK_REFUSED(invalid_argument, "size of the new extents", a.assign(counting(2), 3));
  a.resize(0);
  CHECK((a.empty() && a.data() == nullptr && a.to_vector().empty()));
  CHECK(runtime.used_bytes(gpu(0)) == 0);
}

TEST_CASE_FIXTURE(OnMock, "sizes that overflow and parts that do not fit are refused") {
  CHECK_REFUSED(too_large, "2^63", Buffer<float>(runtime, gpu(0), (Index{1} << 62) + 1));
  CHECK_REFUSED(too_large, "2^63",
                Buffer<char, 2>(runtime, gpu(0), {Index{1} << 32, Index{1} << 32}));
  CHECK_REFUSED(too_large, "2^63", Buffer<char>(runtime, gpu(0), 1, ~Index{0}));
  CHECK_REFUSED(too_large, "2^63", Rows<int>(runtime, gpu(0), 4, Index{1} << 60));
  Buffer<int> a(runtime, gpu(0), 4);
  CHECK_REFUSED(invalid_argument, "[5, 4) is not a part", a.fill(0, {5}));
  CHECK_REFUSED(invalid_argument, "is not a part", a.fill(0, {-1, 2}));
  CHECK_REFUSED(invalid_argument, "has 3 elements", a.upload(counting(3)));
  CHECK_REFUSED(invalid_argument, "differ in shape", a.copy_from(a, {0, 1}, {2, 4}));
  CHECK_REFUSED(invalid_argument, "no runtime", Buffer<int>().resize(1));
}

TEST_CASE_FIXTURE(OnMock,
                  "a pitched buffer has an addressable border around an interior from (0, 0)") {
  Buffer<int, 2> grid(runtime, gpu(0), {3, 4}, 1);
  CHECK(grid.pitch().row == 256);
  grid.fill(-1, {{-1, 4}, {-1, 5}});
  grid.upload(counting(12));
  grid.fill(9, {{1, 2}, {2}});
  grid.copy_from(grid, {{0, 3}, {3, 4}}, {{0, 3}, {-1, 0}});
  CHECK(grid.to_vector({{-1, 2}, {-1, 4}}) ==
        std::vector{-1, -1, -1, -1, -1, 3, 0, 1, 2, 3, 9, 4, 5, 9, 9});
  CHECK((grid.view()(2, -1) == 11 && grid.view()(3, 4) == -1 && grid.data() == &grid.view()(0, 0)));
  grid.resize({2, 5});
  CHECK(grid.to_vector({{}, {0, 4}}) == std::vector{0, 1, 2, 3, 4, 5, 9, 9});

  Buffer<int, 3> cube(runtime, host(), {2, 2, 2}, 2);
  cube.assign(counting(24), {2, 3, 4});
  CHECK(std::as_const(cube).view()(1, 2, 3) == 23);
  CHECK(cube.to_vector({{1}, {0, 2}, {3}}) == std::vector{15, 19});
}

TEST_CASE_FIXTURE(OnMock,
                  "memory is shared, adopted and released, and is freed only after its use") {
  std::shared_ptr<Buffer<int>> shared = Buffer<int>::of(runtime, gpu(0), 5).share();
  std::vector<int> own(1);
  int seen = 0;
  auto adopted =
      Buffer<int>::adopt(runtime, host(), own.data(), 1, [&](int* freed) { seen = *freed; });
  adopted.copy_from(*shared, {}, {}, stream);
  adopted.reset();
  CHECK(seen == 5);
  CHECK(adopted.empty());

  std::vector<int> result(1);
  shared->download(result, {}, stream);
  shared.reset();
  CHECK(result[0] == 5);

  Buffer<int> plain(runtime, gpu(0), 2);
  const Storage storage = plain.storage();
  CHECK(plain.release() == storage.data);
  CHECK(runtime.used_bytes(gpu(0)) == 0);
  CHECK(mock.counters().allocations == 1);
  mock.deallocate(storage);
  CHECK(Buffer<int>::adopt(runtime, host(), own.data(), 1, [&](int*) { seen = -1; }).release() ==
        own.data());
  CHECK(seen == 5);
}

TEST_CASE_FIXTURE(OnMock, "adopted memory is freed only after a copy has read it") {
  int own = 5;
  auto adopted = Buffer<int>::adopt(runtime, host(), &own, 1, [](int* freed) { *freed = -1; });
  Buffer<int> copy(runtime, gpu(0), 1);
  copy.copy_from(adopted, {}, {}, stream);
  adopted.reset();
  mock.synchronize(stream);
  CHECK(own == -1);
  CHECK(copy.to_vector() == std::vector{5});
}

TEST_CASE_FIXTURE(OnMock, "rows of any lengths take one allocation and one submission each way") {
  const std::vector<std::vector<int>> ragged{{1, 2, 3}, {}, {4}};
  Rows<int> rows(runtime, gpu(0), {3, 0, 1});
  std::vector<std::vector<int>> back{{0, 0, 0}, {}, {0}};
  const std::uint64_t before = mock.counters().submissions;
  rows.upload(ragged, stream);
  mock.launch(stream, [table = rows.table()] { table[2][0] += table[0][2]; });
  rows.download(back, stream);
  mock.synchronize(stream);
  CHECK(back[2][0] == 7);
  CHECK(mock.counters().submissions == before + 2);
  CHECK(mock.counters().allocations == 1);
  CHECK(rows.host_table()[2] == rows.table()[2]);
  CHECK_REFUSED(invalid_argument, "row 0 has 3", Rows<int>(runtime, gpu(0), 3, 2).upload(ragged));
  CHECK_REFUSED(invalid_argument, "has 3 rows", Rows<int>(runtime, gpu(0), 0, 2).upload(ragged));
}

TEST_CASE("blocking calls and resize follow the calls that are queued on a buffer") {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    OnMock on({.seed = seed});
    auto a = Buffer<int>::from(on.runtime, gpu(0), OnMock::counting(4));
    a.fill(9, {}, on.stream);
    if (seed % 4 == 1) a.resize(6);
    if (seed % 4 == 2) a.resize(6, on.other);
    if (seed % 4 == 3) {
      Buffer<int> b(on.runtime, gpu(1), 4);
      b.copy_from(a);
      CHECK(b.to_vector()[3] == 9);
    }
    CHECK(a.to_vector({0, 4}) == std::vector{9, 9, 9, 9});
  }
}

TEST_CASE("a copy within a buffer acts as memmove, with or without room to stage it") {
  constexpr std::int64_t kSize = 5 << 20;  // Two slabs.
  const std::vector<int> values = OnMock::counting(kSize);
  for (const bool has_room : {true, false}) {
    OnMock on;
    if (!has_room) on.runtime.set_budget(gpu(0), 4 * kSize);
    auto a = Buffer<int>::from(on.runtime, gpu(0), values);
    a.copy_from(a, {0, kSize - 3}, {3, kSize}, on.stream);
    CHECK(std::equal(values.begin(), values.end() - 3, a.to_vector({3}).begin()));
    a.copy_from(a, {3, kSize}, {0, kSize - 3});
    CHECK(std::equal(values.begin(), values.end() - 3, a.to_vector().begin()));
  }
  OnMock on;
  Buffer<int, 2> grid(on.runtime, gpu(0), {3, 3});
  grid.upload(OnMock::counting(9));
  grid.copy_from(grid, {{0, 2}, {1, 3}}, {{1, 3}, {0, 2}});
  CHECK(grid.to_vector() == std::vector{0, 1, 2, 1, 2, 5, 4, 5, 8});
}

TEST_CASE("assign needs room only for the new contents") {
  for (const bool by_budget : {true, false}) {
    OnMock on({.capacity = {{gpu(0), by_budget ? 1000 : 40}}});
    if (by_budget) on.runtime.set_budget(gpu(0), 40);
    auto a = Buffer<int>::from(on.runtime, gpu(0), OnMock::counting(8));
    a.assign(OnMock::counting(10));
    CHECK(a.to_vector() == OnMock::counting(10));
    if (!by_budget) continue;
    CHECK_REFUSED(out_of_memory, "budget", a.assign(OnMock::counting(11)));
    CHECK(a.to_vector() == OnMock::counting(10));
  }
}

TEST_CASE_FIXTURE(OnMock, "a buffer whose stream is gone is still freed only after its use") {
  std::optional<OwnedStream> brief(std::in_place, mock, gpu(0));
  auto a = Buffer<int>::of(runtime, gpu(0), 5, *brief);
  int seen = 0;
  mock.launch(*brief, [&seen, view = a.view()] { seen = view[0]; });
  brief.reset();
  a.reset();
  CHECK(seen == 5);
  CHECK(runtime.used_bytes(gpu(0)) == 0);
  CHECK(mock.counters().allocations == 0);
}

}  // namespace
}  // namespace copyplan
