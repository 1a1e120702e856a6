// Races the runtime's examples against hand-written CUDA. docs/performance.md has the method.

#include <fmt/format.h>

#include "block_cache.hpp"
#include "out_of_core.hpp"
#include "report.hpp"
#include "runtime/hand_written.hpp"
#include "sparse_update.hpp"

namespace copyplan::bench {
namespace {

using examples::Machine;
constexpr Index kGiB = Index{1} << 30;

void require(bool is_right) {
  if (!is_right) throw std::runtime_error("a case left wrong results");
}

double time_to_completion(const auto& work) {
  return nanoseconds_of([&] {
    work();
    must(cudaDeviceSynchronize());
  });
}

// Each side returns its own time. They take turns, and the first round only warms up.
template <class... Sides>
std::array<double, sizeof...(Sides)> race(int rounds, Sides... sides) {
  std::array<std::vector<double>, sizeof...(Sides)> times;
  (sides(), ...);
  for (int round = 0; round < rounds; ++round) {
    std::size_t side = 0;
    (times[side++].push_back(sides()), ...);
  }
  std::array<double, sizeof...(Sides)> medians{};
  std::ranges::transform(times, medians.begin(), median);
  return medians;
}

template <std::size_t Rank>
void stencil(Report& report, const Machine& machine, Index side, bool is_large) {
  const std::string name = fmt::format("stencil {}^{}", side, Rank);
  if (!report.wants(name)) return;
  std::array<Index, Rank> extents{};
  extents.fill(side);
  const Shape shape(extents, sizeof(float));
  const Runtime runtime(machine.backend());
  std::array<Buffer<float>, 2> data{Buffer<float>(runtime, host(), shape.whole().size()),
                                    {runtime, host(), shape.whole().size()}};
  for (Index i = 0; i < data[0].size(); ++i)
    data[0].data()[i] = data[1].data()[i] = static_cast<float>(i * i % 97);
  HandWritten<Rank> with_events(machine, shape, data[0].data(), false);
  HandWritten<Rank> one_stream(machine, shape, data[0].data(), true);
  const OwnedStream stream(machine.backend(), gpu(0));
  Array<float, Rank> grid(runtime, data[0].data(), extents);
  Array<float, Rank> next(runtime, data[1].data(), extents);
  const std::vector<Box> tiles = examples::tiles_of(shape.whole());

  const int sweeps = is_large ? 20 : 200;
  const auto timed = [&](auto sweep) {
    return [=] {
      return time_to_completion([&] {
               for (int i = 0; i < sweeps; ++i) sweep();
             }) /
             sweeps;
    };
  };
  const auto [events, plain, ours] =
      race(7, timed([&] { with_events.sweep(); }), timed([&] { one_stream.sweep(); }), timed([&] {
             examples::sweep(machine, stream, tiles, grid, next);
             std::swap(grid, next);
           }));
  grid.flush();
  next.discard(next.whole());
  with_events.download(data[1].data());
  require(std::memcmp(data[0].data(), data[1].data(), shape.bytes()) == 0);
  report.add({name, is_large ? "stencil-large" : "stencil-small", "by hand", events, ours,
              fmt::format("a sweep; by hand on one stream {:.1f} us", plain / 1e3)});
}

// Neither side's time has the host's own writing of the rows in it. `choose` lists the rows that
// change, as ranges of words; with two dimensions, the array is given them as boxes.
template <std::size_t Rank>
void sparse_update(Report& report, const Machine& machine, const std::string& name,
                   const std::string& group, const auto& choose) {
  if (!report.wants(name)) return;
  constexpr Index kSize = kGiB / sizeof(unsigned);
  constexpr Index kWidth = examples::kRowLength;
  const Runtime runtime(machine.backend());
  const OwnedStream stream(machine.backend(), gpu(0));
  Buffer<unsigned> pinned(runtime, host(), kSize);
  Buffer<unsigned> plain(runtime, gpu(0), kSize);
  pinned.fill(0);
  std::array<Index, Rank> extents{};
  extents.fill(kWidth);
  extents[0] = Rank == 1 ? kSize : kSize / kWidth;
  Array<unsigned, Rank> table(runtime, pinned.data(), extents);
  std::mt19937_64 random(1);
  const auto upload = [&](Range range) {
    must(cudaMemcpyAsync(plain.data() + range.begin, pinned.data() + range.begin,
                         range.size() * sizeof(unsigned), cudaMemcpyDefault, stream));
  };
  const auto [whole, by_row, ours] = race(
      31, [&] { return time_to_completion([&] { upload({0, kSize}); }); },
      [&] {
        const std::vector<Range> rows = choose(kSize / kWidth, random);
        return time_to_completion([&] { std::ranges::for_each(rows, upload); });
      },
      [&] {
        const std::vector<Range> rows = choose(kSize / kWidth, random);
        // They are written beforehand, which nothing else can notice while the GPU is idle.
        for (const Range row : rows)
          std::fill_n(pinned.data() + row.begin, row.size(), static_cast<unsigned>(random()));
        if constexpr (Rank == 1) {
          return time_to_completion(
              [&] { static_cast<void>(examples::update(table, rows, [](auto) {}, stream)); });
        } else {
          std::vector<Box> boxes(rows.size());
          std::ranges::transform(rows, boxes.begin(), [&](Range row) {
            return Box({row.begin / kWidth, row.end / kWidth}, {0, kWidth});
          });
          return time_to_completion([&] {
            static_cast<void>(table.overwrite(host(), std::span(boxes)));
            static_cast<void>(table.read(gpu(0), table.whole(), stream));
          });
        }
      });
  const auto on_gpu = table.read(gpu(0), table.whole(), stream);
  std::vector<unsigned> found(kSize);
  const unsigned* const first = &std::apply(on_gpu.view(), std::array<Index, Rank>{});
  machine.backend().copy({{gpu(0), first, kGiB}, {host(), found.data(), kGiB}});
  require(std::memcmp(found.data(), pinned.data(), kGiB) == 0);
  report.add(
      {name, group, whole < by_row ? "whole table" : "row by row", std::min(whole, by_row), ours});
}

// Pieces of 4 B to 4 KiB, in no order.
auto any_pieces(std::size_t count) {
  return [count](Index rows, std::mt19937_64& random) {
    std::vector<Range> pieces(count);
    for (Range& piece : pieces) {
      piece.begin = random() % (rows * examples::kRowLength - 1024);
      piece.end = piece.begin + 1 + random() % 1024;
    }
    return pieces;
  };
}

void block_cache([[maybe_unused]] Report& report, [[maybe_unused]] const Machine& machine) {
#if CUDART_VERSION >= 13000
  constexpr Index kCount = 4096;
  constexpr Index kWords = examples::kBlockBytes / sizeof(unsigned);
  constexpr Index kPool = 65536;
  const Runtime runtime(machine.backend());
  const OwnedStream stream(machine.backend(), gpu(0));
  Buffer<unsigned> swap_space(runtime, host(), kPool * kWords);
  std::iota(swap_space.data(), swap_space.data() + swap_space.size(), 0);
  std::vector<unsigned> expected(swap_space.data(), swap_space.data() + swap_space.size());
  auto cache = Buffer<unsigned>::from(runtime, gpu(0), expected);
  std::mt19937_64 random(1);

  // Swaps blocks out, and in again at other places.
  const auto timed = [&](auto prepare) {
    const std::vector<BlockPair> out = examples::some_pairs(kCount, kPool, random);
    std::vector<BlockPair> in = examples::some_pairs(kCount, kPool, random);
    const std::vector<unsigned> before = expected;
    for (Index i = 0; i < kCount; ++i) {
      in[i].from = out[i].to;
      std::copy_n(&before[out[i].from * kWords], kWords, &expected[in[i].to * kWords]);
    }
    const auto swap_out = prepare(cache, swap_space, out);
    const auto swap_in = prepare(swap_space, cache, in);
    return time_to_completion([&] { swap_out(), swap_in(); });
  };
  const auto by_batch = [&](Buffer<unsigned>& from, Buffer<unsigned>& to,
                            const std::vector<BlockPair>& pairs) {
    std::array<std::vector<void*>, 2> ends;
    for (const BlockPair& pair : pairs) {
      ends[0].push_back(from.data() + pair.from * kWords);
      ends[1].push_back(to.data() + pair.to * kWords);
    }
    return [&stream, ends, sizes = std::vector(pairs.size(), examples::kBlockBytes)] {
      cudaMemcpyAttributes attributes{};
      attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
      std::size_t first = 0;
      must(cudaMemcpyBatchAsync(ends[1].data(), ends[0].data(), sizes.data(), kCount, &attributes,
                                &first, 1, stream));
    };
  };
  const auto by_us = [&](Buffer<unsigned>& from, Buffer<unsigned>& to,
                         const std::vector<BlockPair>& pairs) {
    return [&] { examples::swap_blocks(machine.backend(), from, to, pairs, stream); };
  };
  const auto [batch, ours] = race(7, [&] { return timed(by_batch); }, [&] { return timed(by_us); });
  require(cache.to_vector() == expected);
  report.add({"block cache", "block-cache", "batch", batch, ours});
#endif
}

void out_of_core(Report& report, const Machine& machine) {
  constexpr Index kSize = kGiB / sizeof(unsigned);
  constexpr int kSweeps = 3;
  constexpr int kRounds = 5;
  const Runtime unlimited(machine.backend());
  const Runtime runtime(machine.backend(), {.budgets = {{gpu(0), kGiB / 4}}});
  const std::array streams{OwnedStream(machine.backend(), gpu(0)),
                           OwnedStream(machine.backend(), gpu(0))};
  Buffer<unsigned> pinned(unlimited, host(), kSize);
  Buffer<unsigned> spare(unlimited, host(), kSize);
  Buffer<unsigned> plain(unlimited, gpu(0), 2 * kSize);
  pinned.fill(0);
  Array<unsigned> x(runtime, pinned.data(), {kSize});
  const auto both_ways = [&] {
    must(cudaMemcpyAsync(plain.data(), pinned.data(), kGiB, cudaMemcpyDefault, streams[0]));
    must(cudaMemcpyAsync(spare.data(), plain.data() + kSize, kGiB, cudaMemcpyDefault, streams[1]));
  };
  const auto timed = [](auto sweep) {
    return [=] {
      return time_to_completion([&] {
               for (int i = 0; i < kSweeps; ++i) sweep();
             }) /
             kSweeps;
    };
  };
  const auto [copies, ours] =
      race(kRounds, timed(both_ways),
           timed([&] { examples::add_one(machine, streams[0], x, kSize / 32); }));
  x.flush();
  require(std::count(pinned.data(), pinned.data() + kSize, kSweeps * (kRounds + 1U)) == kSize);
  report.add({"out of core", "out-of-core", "two copies", copies, ours, "a sweep"});
}

// Late in a long history, with the time that the host spends.
void idle_access(Report& report, const Machine& machine) {
  constexpr Index kSize = 1 << 20;
  const Runtime runtime(machine.backend());
  const OwnedStream stream(machine.backend(), gpu(0));
  Array<unsigned> x(runtime, {kSize});
  const auto view = [&] {
    const auto all = x.overwrite(gpu(0), x.whole(), stream);
    return all.view();
  }();
  std::mt19937_64 random(1);
  const auto timed = [&](auto call) {
    return [=, &random] {
      const double ns = nanoseconds_of([&] {
        for (int i = 0; i < 500; ++i) call(random() % (kSize - 64));
      });
      must(cudaDeviceSynchronize());
      return ns / 500;
    };
  };
  for (const char* age : {"new", "after 200,000"}) {
    const auto [launch, read, write] =
        race(200, timed([&](Index at) {
               machine.launch(stream, {at, at + 64}, examples::Scale{view, view});
             }),
             timed([&](Index at) { static_cast<void>(x.read(gpu(0), {at, at + 64}, stream)); }),
             timed([&](Index at) { static_cast<void>(x.write(gpu(0), {at, at + 64}, stream)); }));
    report.add({fmt::format("access with no copy, {}", age), "access", "a launch", launch,
                std::max(read, write)});
  }
}

void run(Report& report) {
  const Machine machine;
  if (machine.mock() != nullptr) throw std::runtime_error("this benchmark needs a GPU");
  stencil<2>(report, machine, 512, false);
  stencil<3>(report, machine, 64, false);
  stencil<2>(report, machine, 16384, true);
  stencil<3>(report, machine, 768, true);
  sparse_update<1>(report, machine, "sparse update", "sparse-update", examples::some_rows);
  sparse_update<2>(report, machine, "rows of a 2D table", "other-updates", examples::some_rows);
  sparse_update<1>(report, machine, "30 unsorted pieces", "other-updates", any_pieces(30));
  sparse_update<1>(report, machine, "1,000 unsorted pieces", "other-updates", any_pieces(1000));
  sparse_update<1>(report, machine, "30,000 unsorted pieces", "other-updates", any_pieces(30'000));
  if (report.wants("block cache")) block_cache(report, machine);
  if (report.wants("out of core")) out_of_core(report, machine);
  if (report.wants("access with no copy")) idle_access(report, machine);
}

}  // namespace
}  // namespace copyplan::bench

int main(int argc, char** argv) {
  return copyplan::bench::guarded_main(
      copyplan::bench::run, "The runtime's examples against hand-written CUDA", argc, argv);
}
