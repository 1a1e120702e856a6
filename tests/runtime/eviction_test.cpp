// Budgets, evictions and the pool.

#include "runtime/fixture.hpp"

namespace copyplan {
namespace {

TEST_CASE_FIXTURE(OnMock,
                  "eviction saves the only copy, passes over what is in use, and drops the rest") {
  runtime.set_budget(gpu(0), 1200);
  bump(gpu(0), {0, 100}, stream);
  const auto in_use = x.read(gpu(0), {100, 200}, stream);
  bump(gpu(0), {200, 300}, stream);
  x.discard({200, 300});
  bump(gpu(0), {300, 400}, stream);
  CHECK(link(gpu(0), host()) == LinkCounters{1, 400, 1});
  CHECK(data[99] == 1099);
  const Buffer<int> buffer(runtime, gpu(0), 100);
  CHECK(link(gpu(0), host()) == LinkCounters{1, 400, 2});
  CHECK_REFUSED(out_of_memory,
                "no room for 404 bytes in gpu0, whose budget is 1200, and nothing more can be "
                "evicted: buffers hold 400 bytes, \"x\" holds 400",
                x.read(gpu(0), {500, 601}));
  CHECK_REFUSED(out_of_memory, "more than a budget", runtime.set_budget(gpu(0), 799));
  CHECK(at(399) == 1399);
}

TEST_CASE("a full memory evicts as a budget does, and the least recently used goes first") {
  OnMock on({.capacity = {{gpu(0), 1000}}});
  on.bump(gpu(0), {0, 100}, on.stream);
  on.bump(gpu(0), {200, 300}, on.stream);
  on.bump(gpu(0), {0, 1}, on.stream);
  on.bump(gpu(0), {400, 520}, on.stream);
  CHECK(on.data[200] == 1200);
  CHECK(on.data[0] == 0);
  CHECK_REFUSED(out_of_memory, "which is full", on.x.read(gpu(0), {0, 251}));
}

TEST_CASE_FIXTURE(OnMock, "nothing is evicted while there is room, however many tiles there are") {
  Array<int> y(runtime, {3000});
  for (Index i = 0; i < 1500; ++i) {
    const auto out = y.overwrite(gpu(0), {2 * i, 2 * i + 1}, stream);
    mock.launch(stream, [view = out.view(), i] { view[2 * i] = static_cast<int>(i); });
  }
  CHECK(link(gpu(0), host()) == LinkCounters{});
  CHECK(y.read(host(), {20, 21})(20) == 10);
  CHECK(runtime.used_bytes(host()) == 4);
}

TEST_CASE("a cycle a little larger than the budget mostly hits") {
  struct Cycle {
    Index tiles;
    Index room;
    int uses_in_a_row;
    bool writes;
  };
  for (const Cycle cycle : {Cycle{24, 23, 1, false}, Cycle{10, 9, 1, true}, Cycle{100, 90, 1, true},
                            Cycle{24, 22, 3, false}, Cycle{6, 5, 1, false}}) {
    CAPTURE(cycle.tiles);
    OnLikeCuda on;
    on.runtime.set_budget(gpu(0), 40 * cycle.room);
    for (Index step = 0; step < 20 * cycle.tiles; ++step) {
      const Range tile{step % cycle.tiles * 10, step % cycle.tiles * 10 + 10};
      for (int use = 0; use < cycle.uses_in_a_row; ++use) {
        if (cycle.writes) on.bump(gpu(0), tile, on.stream);
        if (!cycle.writes) static_cast<void>(on.x.read(gpu(0), tile, on.stream));
      }
    }
    CHECK(on.link(host(), gpu(0)).bytes / 40 <= 20 * cycle.tiles * 3 / 10);
    CHECK(on.at(15) == (cycle.writes ? 20'015 : 15));
  }
}

TEST_CASE_FIXTURE(OnMock, "a new working set soon replaces a cycle that has ended") {
  runtime.set_budget(gpu(0), 40 * 20);
  const auto cycle = [&](Index first, Index tiles) {
    const std::uint64_t before = link(host(), gpu(0)).bytes;
    for (Index tile = first; tile < first + tiles; ++tile)
      static_cast<void>(x.read(gpu(0), {10 * tile, 10 * tile + 10}, stream));
    return (link(host(), gpu(0)).bytes - before) / 40;
  };
  for (int pass = 0; pass < 5; ++pass) cycle(0, 22);
  for (int pass = 0; pass < 4; ++pass) cycle(50, 15);
  CHECK(cycle(50, 15) == 0);
}

TEST_CASE_FIXTURE(OnMock, "a launch that fits the budget runs, in any order") {
  runtime.set_budget(gpu(0), 400);
  std::vector<int> others(30);
  Array<int> y(runtime, others.data(), {30});
  bump(gpu(0), {0, 90}, stream);
  SUBCASE("beside a replica that is too large") {
    static_cast<void>(access(stream, x.writing(gpu(0), {0, 10}), y.writing(gpu(0), {0, 30})));
  }
  SUBCASE("the other way round") {
    static_cast<void>(access(stream, y.writing(gpu(0), {0, 30}), x.reading(gpu(0), {0, 10})));
  }
  SUBCASE("with reads that overlap") {
    static_cast<void>(access(stream, x.reading(gpu(0), {50, 120}), x.reading(gpu(0), {60, 150})));
  }
  CHECK(mock.counters().allocated_bytes <= 400);
  CHECK(at(89) == 1089);
}

TEST_CASE_FIXTURE(OnMock, "temporaries reuse their memory in stream order, and wait for nothing") {
  std::vector<int> seen;
  for (int round = 0; round < 10; ++round) {
    Array<int> array(runtime, {100});
    const auto all = array.overwrite(gpu(0), array.whole(), stream);
    mock.launch(stream, [view = all.view(), round] { view[0] = round; });
    Buffer<int> buffer(runtime, gpu(0), 50, stream);
    mock.launch(stream, [from = all.view(), to = buffer.view()] { to[0] = from[0]; });
    mock.launch(stream, [&seen, view = buffer.view()] { seen.push_back(view[0]); });
  }
  CHECK(seen.size() <= 1);  // The mock runs a little work whenever it is asked about a fence.
  CHECK(mock.counters().allocations == 2);
  CHECK(runtime.used_bytes(gpu(0)) == 0);
  runtime.trim();
  CHECK(seen == counting(10));
  CHECK(mock.counters().allocations == 0);
}

TEST_CASE("memory that another stream still uses is reused only after that") {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    OnLikeCuda on({.seed = seed});
    on.runtime.set_budget(gpu(0), 400);
    int seen = 0;
    {
      Buffer<int> first(on.runtime, gpu(0), 100, on.stream);
      first.fill(1, {}, on.stream);
      on.mock.launch(on.stream, [&seen, view = first.view()] { seen = view[0]; });
    }
    if (seed % 2 == 0) Buffer<int>(on.runtime, gpu(0), 100, on.other).fill(2, {}, on.other);
    on.bump(gpu(0), {0, 100}, on.other);
    CHECK(on.at(0) == 1000);
    CHECK(seen == 1);
  }
}

TEST_CASE("an eviction waits for no unrelated work, and keeps to the budget") {
  int overtaken = 0;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    OnLikeCuda on({.seed = seed});
    on.runtime.set_budget(gpu(0), 800);
    int unrelated = 0;
    for (int i = 0; i < 1000; ++i) on.mock.launch(on.other, [&] { ++unrelated; });
    for (Index i = 0; i < 9; ++i) {
      on.bump(gpu(0), {100 * i, 100 * i + 80 + i}, on.stream);
      CHECK(on.mock.counters().allocated_bytes <= 800);
    }
    overtaken += unrelated < 1000;
    on.x.flush();
    for (std::size_t i = 0; i < 9; ++i) CHECK(on.data[100 * i + 79] == 1079 + 100 * i);
    on.mock.drain();
  }
  CHECK(overtaken == 40);
}

TEST_CASE_FIXTURE(OnLikeCuda, "a sweep in equal tiles never blocks the host") {
  runtime.set_budget(gpu(0), 4 * 400);
  for (Index i = 0; i < 10; ++i) bump(gpu(0), {100 * i, 100 * i + 100}, stream);
  CHECK(link(gpu(0), host()).evictions == 6);
  CHECK(mock.counters().queued >= 20);
  x.flush();
  CHECK(data[50] == 1050);
  CHECK(data[999] == 1999);
}

TEST_CASE("a large upload runs beside earlier kernels, but after what fills the caller's memory") {
  constexpr Index kTile = 1 << 18;
  int overlapped = 0;
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    OnLikeCuda on({.seed = seed});
    std::vector<int> data(2 * kTile);
    on.mock.launch(on.stream, [&] { data.back() = 7; });
    Array<const int> large(on.runtime, data.data(), {data.size()});
    bool has_run = false;
    {
      const auto first = large.read(gpu(0), {0, kTile}, on.stream);
      on.mock.launch(on.stream, [&] { has_run = true; });
    }
    static_cast<void>(large.read(gpu(0), {kTile, 2 * kTile}, on.stream));
    const auto second = large.read(gpu(0), {kTile, 2 * kTile}, on.other);
    on.mock.synchronize(on.other);
    CHECK(second(2 * kTile - 1) == 7);
    overlapped += !has_run;
    on.mock.drain();
  }
  CHECK(overlapped > 0);
}

TEST_CASE_FIXTURE(OnMock, "spare memory of sizes that never return does not pile up") {
  for (Index size = 8 << 20; size < 24 << 20; size += 1 << 20) {
    static_cast<void>(Buffer<char>(runtime, gpu(0), size, stream));
    mock.drain();
  }
  CHECK(mock.counters().allocated_bytes < 128 << 20);
}

}  // namespace
}  // namespace copyplan
