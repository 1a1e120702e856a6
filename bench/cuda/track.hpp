#pragma once

#include "cuda/arenas.hpp"
#include "report.hpp"

namespace copyplan::bench {

struct Route {
  const char* name;
  const char* group;
  Place from;
  Place to;
};
inline constexpr std::array kRoutes{
    Route{"pinned>dev", "pinned", Place::pinned, Place::device},
    Route{"dev>pinned", "pinned", Place::device, Place::pinned},
    Route{"dev>dev", "device", Place::device, Place::device},
    Route{"pageable>dev", "pageable", Place::pageable, Place::device},
    Route{"dev>pageable", "pageable", Place::device, Place::pageable},
};

/// What all races share: a backend with its default options, a stream, and memory of each kind.
struct Track {
  /// The wall clock until the stream has finished.
  double time(const std::function<void()>& work) const {
    return nanoseconds_of([&] {
      work();
      must(cudaStreamSynchronize(stream));
    });
  }
  double median_time(const std::function<void()>& work, std::size_t repetitions) const {
    std::vector<double> times(repetitions);
    for (double& each : times) each = time(work);
    return median(times);
  }

  /// 1 GiB at a fresh offset. Sources and destinations shift apart, so that old bytes cannot pass
  /// for new ones.
  Storage shifted(const Storage& arena) {
    const std::uint64_t shift = random.below(kSlack / 4096) * 4096;
    return {arena.memory, static_cast<std::byte*>(arena.data) + shift, kGiB};
  }

  /// Throws unless the transfers have arrived. Of millions of runs, it checks a random sample.
  void check(const Route& route, std::span<const Transfer> transfers) {
    constexpr std::uint64_t kMostRuns = 300'000;
    constexpr std::uint64_t kSamples = 20'000;
    const auto offset = [](const std::byte* at, const Storage& arena) {
      return static_cast<std::uint64_t>(at - static_cast<const std::byte*>(arena.data));
    };
    std::vector<Block> runs;
    for (const Transfer& transfer : transfers) {
      const auto add = [&](const Block& block) {
        runs.push_back({offset(transfer.source(block.from), arenas.source(route.from)),
                        offset(transfer.target(block.to), arenas.target(route.to)), block.bytes});
      };
      if (transfers.size() * transfer.items() * transfer.shape.runs() <= kMostRuns) {
        transfer.for_each_block(add);
        continue;
      }
      for (std::uint64_t i = 0; i < kSamples / transfers.size(); ++i) add(random_run(transfer));
    }
    arenas.check(route.to, runs);
  }

  CudaBackend backend;
  OwnedStream stream{backend, gpu(0)};
  Arenas arenas{backend};
  testing::Random random{1};

 private:
  Block random_run(const Transfer& transfer) {
    const Indexing indexing = transfer.indexing.value_or(Indexing{});
    const Index position = random.below(transfer.items());
    Block run{transfer.from_offset + indexing.from.offset_at(position),
              transfer.to_offset + indexing.to.offset_at(position), transfer.shape.width()};
    for (const Axis& axis : transfer.shape.axes()) {
      const Index step = random.below(axis.count);
      run.from += step * static_cast<Index>(axis.from);
      run.to += step * static_cast<Index>(axis.to);
    }
    return run;
  }
};

/// Lists of blocks, indexed rows and narrow rows, against CUDA's calls and hand-written ways.
void race_lists(Track& track, Report& report);
/// Views against a straight copy, and a KV cache against a kernel written for it.
void race_tensors(Track& track, Report& report);
/// Copies beside matrix products and beside spinning threads, and into fresh pages.
void race_neighbours(Track& track, Report& report);

}  // namespace copyplan::bench
