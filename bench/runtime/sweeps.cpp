// Passes over a pinned array of 1 GiB.

#include "out_of_core.hpp"
#include "runtime/race.hpp"

namespace copyplan::bench {
namespace {

constexpr Index kWords = kGiB / sizeof(unsigned);

// The baseline runs no kernel: it is what the link allows for one trip up and one down.
void out_of_core(Report& report, const Machine& machine) {
  constexpr int kSweeps = 3;
  constexpr int kRounds = 5;
  const Runtime unlimited(machine.backend());
  const Runtime runtime(machine.backend(), {.budgets = {{gpu(0), kGiB / 4}}});
  const OwnedStream up(machine.backend(), gpu(0));
  const OwnedStream down(machine.backend(), gpu(0));
  Buffer<unsigned> pinned(unlimited, host(), kWords);
  Buffer<unsigned> spare(unlimited, host(), kWords);
  Buffer<unsigned> plain(unlimited, gpu(0), 2 * kWords);
  pinned.fill(0);
  Array<unsigned> x(runtime, pinned.data(), {kWords});
  const auto both_ways = [&] {
    must(cudaMemcpyAsync(plain.data(), pinned.data(), kGiB, cudaMemcpyDefault, up));
    must(cudaMemcpyAsync(spare.data(), plain.data() + kWords, kGiB, cudaMemcpyDefault, down));
  };
  const auto [copies, ours] =
      race(kRounds, each_of(kSweeps, both_ways),
           each_of(kSweeps, [&] { examples::add_one(machine, up, x, kWords / 32); }));
  x.flush();
  require(std::count(pinned.data(), pinned.data() + kWords, kSweeps * (kRounds + 1U)) == kWords);
  report.add({"out of core", "out-of-core", "two copies", copies, ours, "a sweep"});
}

// A kernel adds up a window of 16 MiB, which then moves on by `step` rows.
void sliding_window(Report& report, const Machine& machine, Index step, std::uint64_t budget) {
  const std::string name =
      fmt::format("sliding window, {} rows a step{}", step, budget == kNoCap ? "" : ", budget");
  if (!report.wants(name)) return;
  constexpr unsigned kWidth = 4096;
  constexpr Index kRows = kWords / kWidth;
  constexpr Index kWindow = 1024;
  const Runtime unlimited(machine.backend());
  const Runtime runtime(machine.backend(), {.budgets = {{gpu(0), budget}}});
  const OwnedStream stream(machine.backend(), gpu(0));
  const OwnedStream uploads(machine.backend(), gpu(0));
  Buffer<unsigned> pinned(unlimited, host(), kWords);
  std::iota(pinned.data(), pinned.data() + kWords, 0);
  Buffer<unsigned> sums(unlimited, gpu(0), 3);
  sums.fill(0);

  const Index ring_rows = kWindow + 2 * step;
  Buffer<unsigned> ring(unlimited, gpu(0), ring_rows * kWidth);
  const Event arrived;
  const std::array<Event, 3> summed;
  const auto by_ring = [&](bool overlaps_uploads) {
    const Stream copies = overlaps_uploads ? uploads : stream;
    for (Index end = step; end <= kRows; end += step) {
      const Event& slot_is_free = summed.at(end / step % summed.size());
      if (overlaps_uploads) slot_is_free.hold_back(copies);
      must(cudaMemcpyAsync(ring.data() + (end - step) % ring_rows * kWidth,
                           pinned.data() + (end - step) * kWidth, step * kWidth * sizeof(unsigned),
                           cudaMemcpyDefault, copies));
      if (end < kWindow) continue;
      if (overlaps_uploads) {
        arrived.record(copies);
        arrived.hold_back(stream);
      }
      launch_sum({ring.data(), kWidth, ring_rows}, {end - kWindow, end}, kWidth,
                 sums.data() + (overlaps_uploads ? 1 : 0), stream);
      if (overlaps_uploads) slot_is_free.record(stream);
    }
  };
  // A new array for each pass, so that it too uploads everything.
  const auto by_array = [&] {
    const Array<const unsigned, 2> grid(runtime, pinned.data(), {kRows, kWidth});
    for (Index first = 0; first + kWindow <= kRows; first += step) {
      const auto window = grid.read(gpu(0), Box{{first, first + kWindow}, {0, kWidth}}, stream);
      const Index pitch = window.view().strides[0] / sizeof(unsigned);
      launch_sum({&window(first, 0), pitch, kWindow}, {0, kWindow}, kWidth, sums.data() + 2,
                 stream);
    }
  };
  const auto [one_stream, two_streams, ours] =
      race(5, each_of(1, [&] { by_ring(false); }), each_of(1, [&] { by_ring(true); }),
           each_of(1, by_array));
  const std::vector<unsigned> found = sums.to_vector();
  require(found[0] == found[1] && found[0] == found[2]);
  report.add({name, "sliding", "ring buffer", std::min(one_stream, two_streams), ours, "a pass"});
}

}  // namespace

void sweeps(Report& report, const Machine& machine) {
  if (report.wants("out of core")) out_of_core(report, machine);
  for (const Index step : {16U, 128U}) {
    sliding_window(report, machine, step, kNoCap);
    sliding_window(report, machine, step, 128 * kMiB);
  }
}

}  // namespace copyplan::bench
