// Halos and packed rows.

#include "copyplan/testing/random.hpp"
#include "runtime/fixture.hpp"

namespace copyplan {
namespace {

TEST_CASE_FIXTURE(OnMock, "a corner tile and its ghosts take only their own storage") {
  Array<int, 2> grid(runtime, data.data(), {20, 50}, {.periodic = {true, true}});
  const Halo corner(Box{{0, 4}, {45, 50}}, 1);
  const auto in = grid.read(gpu(0), corner, stream);
  mock.drain();
  CHECK(runtime.used_bytes(gpu(0)) == 4 * 6 * 7);
  CHECK(in(-1, 50) == 950);
  CHECK(in(-1, 44) == 994);
  CHECK(in(4, 50) == 200);
  static_cast<void>(grid.read(gpu(0), corner, other));
  CHECK(link(host(), gpu(0)).bytes == 4 * 6 * 7);
  CHECK_REFUSED(conflict, "still open", grid.write(host(), Box{{19, 20}, {0, 1}}));
  CHECK_REFUSED(invalid_argument, "only be read", grid.write(gpu(1), corner));
  CHECK_REFUSED(invalid_argument, "outside", grid.read(gpu(0), Halo(Box{{0, 21}, {0, 1}}, 1)));
  CHECK_REFUSED(too_large, "too wide", grid.read(gpu(0), Halo(grid.whole(), ~Index{0})));
}

TEST_CASE_FIXTURE(OnMock, "a halo stops at the edge of an axis that is not periodic") {
  Array<int, 2> tube(runtime, data.data(), {20, 50}, {.periodic = {false, true}});
  const auto in = tube.read(host(), Halo(Box{{0, 2}, {0, 2}}, {3, 1}));
  CHECK(in.view().ranges[0] == Range{0, 5});
  CHECK(in(4, -1) == 249);
}

TEST_CASE("halos of any width show the current values, under a budget and after resizing") {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    OnMock on({.seed = seed});
    testing::Random random(seed);
    std::int64_t rows = 5;
    constexpr std::int64_t kColumns = 4;
    if (seed % 2 == 0) on.runtime.set_budget(gpu(0), 1500);
    Array<int, 2> grid(on.runtime, {5, kColumns}, {.periodic = {true, true}});
    std::vector<int> model = OnMock::counting(20);
    std::ranges::copy(model, &grid.overwrite(host(), grid.whole())(0, 0));
    int wrong = 0;
    for (int step = 0; step < 40; ++step) {
      if (step == 30) grid.resize({static_cast<Index>(rows = 3), kColumns});
      const Index row = random.below(static_cast<Index>(rows));
      const Index column = random.below(kColumns);
      const Box tile{{row, random.between(row + 1, static_cast<Index>(rows))},
                     {column, column + 1}};
      const auto width = static_cast<std::int64_t>(random.below(7));
      const Memory memory = random.pick({gpu(0), gpu(0), gpu(1), host()});
      const Stream stream = random.pick<Stream>({on.stream, on.other});
      const auto [in, out] =
          access(stream, grid.reading(memory, Halo(tile, static_cast<Index>(width))),
                 grid.writing(memory, tile));
      const auto kernel = [=, &wrong, from = in.view(), to = out.view()] {
        const auto first = static_cast<std::int64_t>(row);
        const auto middle = static_cast<std::int64_t>(column);
        for (std::int64_t i = first - width; i < static_cast<std::int64_t>(tile[0].end) + width;
             ++i) {
          for (std::int64_t j = middle - width; j <= middle + width; ++j) {
            const std::int64_t index = (i + 60) % rows * kColumns + (j + 60) % kColumns;
            wrong += from(i, j) != model[static_cast<std::size_t>(index)];
          }
        }
        to(row, column) = 100 + step;
      };
      memory.is_gpu ? on.mock.launch(stream, kernel) : kernel();
      model[row * kColumns + column] = 100 + step;
    }
    on.mock.drain();
    CHECK(wrong == 0);
  }
}

TEST_CASE_FIXTURE(OnMock,
                  "a few rows of a table far over the budget are packed, and written back") {
  runtime.set_budget(gpu(0), 200);
  Array<int, 2> table(runtime, data.data(), {100, 10});
  {
    const auto part = table.write(gpu(1), Box{{50, 51}, {0, 5}}, other);
    mock.launch(other, [view = part.view()] { view(50, 4) = -1; });
  }
  {
    const auto rows = table.write(gpu(0), Packed(std::vector{99, 0, 50}), stream);
    CHECK(rows.view().ranges[0] == Range{0, 3});
    CHECK(rows.view().strides[0] == 40);
    CHECK_REFUSED(conflict, "still open", table.read(host(), Box{{99, 100}, {0, 1}}));
    CHECK(table.read(host(), Box{{98, 99}, {0, 1}})(98, 0) == 980);
    mock.launch(stream,
                [view = rows.view()] { view(1, 1) = view(0, 9) + view(2, 4) + view(2, 5); });
  }
  CHECK(runtime.used_bytes(gpu(0)) == 0);
  table.flush();
  CHECK(data[1] == 999 - 1 + 505);
  CHECK(data[504] == -1);
}

TEST_CASE_FIXTURE(OnMock, "packed ranges keep their order, and may repeat only for reading") {
  const std::vector<Range> ranges{{998, 1000}, {5, 5}, {0, 2}, {999, 1000}};
  const auto in = x.read(host(), Packed(ranges));
  CHECK(std::vector(&in(0), &in(5)) == std::vector{998, 999, 0, 1, 999});
  CHECK_REFUSED(invalid_argument, "more than once", x.write(gpu(0), Packed({7, 8, 7})));
  CHECK_REFUSED(invalid_argument, "outside \"x\"", x.read(gpu(0), Packed(std::vector{-1})));
  CHECK_NOTHROW(static_cast<void>(x.write(gpu(0), Packed(std::vector<int>()))));
  x.discard({500, 501});
  CHECK_REFUSED(uninitialized, "no contents", x.read(gpu(0), Packed({3, 500})));
}

TEST_CASE_FIXTURE(OnMock, "packed rows of an array that is on the GPU stay there") {
  x.prefetch(gpu(0), x.whole(), stream);
  {
    const auto cells = x.write(gpu(0), Packed({900, 7}), other);
    mock.launch(other, [view = cells.view()] { view[1] = view[0]; });
  }
  auto abandoned = x.overwrite(gpu(0), Packed({7}), stream);
  abandoned.abandon();
  CHECK(link(gpu(0), gpu(0)).bytes == 16);
  CHECK(link(gpu(0), host()).bytes == 0);
  CHECK(at(7) == 900);
}

TEST_CASE("packed rows of an array of its own pass through the host where links are missing") {
  std::vector<Link> links;
  for (const Memory memory : {gpu(0), gpu(1)})
    links.insert(links.end(), {{host(), memory, 1, 1}, {memory, host(), 1, 1}});
  OnMock on({.topology = Topology(links)});
  Array<int> own(on.runtime, {1 << 30});
  {
    const auto out = own.overwrite(gpu(0), {0, 2}, on.stream);
    on.mock.launch(on.stream, [view = out.view()] { view[0] = view[1] = 7; });
  }
  {
    const auto [in, out] = access(on.other, own.reading(gpu(1), Packed({1})),
                                  own.overwriting(gpu(1), Packed({1 << 29, 0})));
    on.mock.launch(on.other, [from = in.view(), to = out.view()] { to[0] = to[1] = from[0] + 1; });
  }
  const auto seen = own.read(host(), Packed({1, 1 << 29, 0}));
  CHECK(std::vector(&seen(0), &seen(3)) == std::vector{7, 8, 8});
  CHECK(on.runtime.used_bytes(host()) < 100);
}

}  // namespace
}  // namespace copyplan
