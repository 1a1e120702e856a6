#include "copyplan/testing/conformance.hpp"

#include <chrono>
#include <future>

#include "kit/cases.hpp"
#include "kit/mixture.hpp"

namespace copyplan::testing {
namespace {

using Pinning = Rig::Pinning;

void copies_mixtures(Rig& rig, const Ends& ends) {
  const Storage from = ends.source(rig);
  const Storage to = ends.target(rig);
  const Stream own = ends.stream(rig);
  for (unsigned i = 0; i < 12; ++i) {
    Mixture mixture;
    mixture.add(rig.random, from, to);
    rig.submit(mixture.transfers, i % 3 == 0 ? Stream() : own,
               i % 2 == 0 ? Checks::all : Checks::none);
    rig.check();
  }
}

void copies_long_among_tiny(Rig& rig, const Ends& ends) {
  constexpr std::uint64_t kTiny = 20'000;
  std::vector<Block> blocks{{3, 16 * kTiny, 2 * kArea + 5}, {64, 3 * kArea, 2 * kArea}};
  std::vector<Block> equal;
  for (std::uint64_t i = 0; i < kTiny; ++i) {
    blocks.push_back({rig.random.below(kArea), 16 * i, 1 + i % 7});
    equal.push_back({8 * rig.random.below(kArea / 8), 5 * kArea + 16 * i, 8});
  }
  const Storage from = ends.source(rig, 3 * kArea);
  const Storage to = ends.target(rig, 6 * kArea);
  rig.submit(std::array{Transfer(from, to, blocks), Transfer(from, to, equal)}, ends.stream(rig));
  rig.submit({from, ends.target(rig, 3 * kArea)}, {});
}

void shares_a_list_among_layers(Rig& rig, const Ends& ends) {
  constexpr std::uint64_t kLayer = 16 << 10;
  const Storage from = ends.source(rig);
  const Storage to = ends.target(rig);
  const auto layer = [](const Storage& all, std::uint64_t i) {
    return Storage{all.memory, static_cast<std::byte*>(all.data) + i * kLayer, kLayer};
  };
  const Stream stream = ends.stream(rig);
  for (const std::uint64_t step : {2U, 1U}) {  // The second list has neighbours to merge.
    std::vector<BlockPair> pairs;
    for (std::uint64_t i = 0; i < 64; i += step)
      pairs.push_back({i % 5 == 0 ? rig.random.below(64) : i, i});
    const std::vector<Block> blocks = blocks_of(pairs, kLayer / 64);
    std::vector<Transfer> layers;
    for (std::uint64_t i = 0; i < 64; ++i)
      layers.emplace_back(layer(from, 63 - i), layer(to, i), blocks);
    rig.submit(layers, stream);
    rig.check();
  }
}

void refuses_overlaps_and_ignores_empties(Rig& rig, const Ends& ends) {
  const Storage from = ends.source(rig, 8192);
  const Storage to = ends.target(rig, 8192);
  const std::array twice{Block{0, 0, 100}, Block{500, 99, 10}};
  require_refusal(ErrorCode::overlap, [&] { rig.backend.copy({from, to, twice}); });
  require_refusal(ErrorCode::invalid_argument,
                  [&] { rig.backend.copy({from, to, Block{0, 8190, 3}}); });
  const std::array empties{Block{1, 2, 0}, Block{3, 4, 0}};
  for (const Checks checks : {Checks::all, Checks::none}) {
    rig.backend.copy({}, checks);
    rig.backend.copy(std::array{Transfer(from, to, Block{})}, checks);
    rig.backend.copy(
        std::array{Transfer(from, to, empties), Transfer(from, to, 0, 0, {{8, 0}, {8}, {8}})},
        checks);
  }
}

void replays_prepared_transfers(Rig& rig, const Ends& ends) {
  const Storage from = ends.source(rig);
  const Storage to = ends.target(rig);
  const Stream stream = ends.stream(rig);
  for (unsigned i = 0; i < 3; ++i) {
    Mixture mixture;
    mixture.add(rig.random, from, to);
    const std::unique_ptr<Prepared> prepared = rig.backend.prepare(mixture.transfers);
    for (unsigned replay = 0; replay < 2; ++replay) {
      prepared->submit(stream);
      rig.expect(mixture.transfers);
      rig.check();
      rig.submit({rig.add(host(), kArea / 4), from}, {});
      rig.check();
    }
  }
}

void keeps_stream_order(Rig& rig, const Ends& ends) {
  const Storage from = ends.source(rig);
  const Storage to = ends.target(rig);
  const Storage seed = rig.add(host(), kArea);
  const Storage result = rig.add(host(), kArea);
  const Stream stream = ends.stream(rig);
  for (std::uint64_t i = 1; i <= 4; ++i) {
    const std::uint64_t bytes = kArea >> (4 * (i - 1));
    rig.submit({seed, from, Block{i, 0, bytes - i}}, stream);
    rig.submit({from, to, Block{0, i, bytes - i}}, stream);
    rig.submit({to, result, Block{i, 1, bytes - i}}, stream);
  }
}

void orders_streams_by_fences(Rig& rig, const Ends& ends) {
  const Storage from = ends.source(rig);
  const Storage to = ends.target(rig);
  const Storage result = rig.add(host(), kArea);
  const std::array streams{rig.add_stream(ends.from), rig.add_stream(ends.to)};
  Fence fence;
  for (unsigned i = 0; i < 4; ++i) {
    const std::array chain{Transfer(rig.add(host(), kArea), from), Transfer(from, to),
                           Transfer(to, result)};
    for (std::size_t hop = 0; hop < chain.size(); ++hop) {
      const Stream stream = streams.at((i + hop) % 2);
      rig.backend.wait(stream, fence);
      rig.submit(chain.at(hop), stream);
      fence = rig.backend.fence(stream);
    }
  }
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!fence.ready())
    require(std::chrono::steady_clock::now() < deadline, "a fence never became ready");
  rig.compare(result);
}

void frees_only_after_use(Rig& rig, const Ends& ends) {
  const Storage seed = rig.add(host(), kArea);
  const Storage to = ends.target(rig);
  const Stream stream = ends.stream(rig);
  {
    const OwnedStorage brief(rig.backend, ends.from, kArea);
    rig.backend.submit({seed, brief}, stream);
    rig.backend.submit({brief, to}, stream);
    rig.expect(std::array{Transfer(seed, to)});
  }
  ends.source(rig);
}

void fills_patterns(Rig& rig, const Ends& ends) {
  const Storage to = ends.target(rig);
  const Stream stream = ends.stream(rig);
  for (const std::uint64_t size : {1U, 2U, 3U, 4U, 8U, 12U, 16U, 1000U}) {
    std::vector<std::byte> pattern(size);
    rig.random.fill(pattern);
    const std::uint64_t width = size * rig.random.pick({1U, 5U, 16U});
    const std::uint64_t row = width + rig.random.pick({0U, 3U, 16U});
    for (const Extent extent : {Extent{width * 48}, Extent{width, 7}, Extent{width, 3, 4}}) {
      const Fill fill{to, rig.random.pick({0U, 1U, 4U, 4096U}), extent, {row, 5 * row}, pattern};
      rig.backend.fill(fill, stream);
      rig.expect(fill);
      rig.backend.synchronize(stream);
      rig.compare({to.memory, to.data, std::max(extent.width, 21 * row) + 4200});
    }
  }
}

void goes_both_ways_on_many_threads(Rig& rig, const Ends& ends) {
  std::vector<std::future<void>> threads;
  for (unsigned thread = 0; thread < 3; ++thread) {
    threads.push_back(std::async(std::launch::async, [&, seed = rig.random()] {
      Rig own(rig.backend, seed);
      const std::array areas{ends.source(own), ends.target(own), ends.target(own),
                             ends.source(own)};
      const Stream stream = ends.stream(own);
      const bool is_two_way = rig.backend.topology().link(ends.to, ends.from).has_value();
      for (unsigned i = 0; i < 3; ++i) {
        Mixture mixture;
        mixture.add(own.random, areas[0], areas[1]);
        if (is_two_way) mixture.add(own.random, areas[2], areas[3]);
        own.submit(mixture.transfers, stream);
      }
      own.submit(std::vector<Transfer>{{areas[0], areas[1]},
                                       is_two_way ? Transfer(areas[2], areas[3])
                                                  : Transfer(areas[3], areas[2])},
                 stream);
      own.check();
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
}

void allocates_or_refuses(Rig& rig, const Ends& ends) {
  require_refusal(ErrorCode::out_of_memory,
                  [&] { OwnedStorage(rig.backend, ends.to, kByteLimit / 2); });
  require(OwnedStorage(rig.backend, ends.to, 0).get().bytes == 0,
          "an empty allocation is not empty");
  const Storage storage = rig.add(ends.to, 3);
  require(std::bit_cast<std::uintptr_t>(storage.data) % 256 == 0,
          "an allocation is not aligned to 256 bytes");
}

struct Case {
  const char* name;
  void (*run)(Rig&, const Ends&);
  bool with_each_pinning;
};

constexpr std::array kCases{
    Case{"allocates or refuses", allocates_or_refuses, false},
    Case{"copies mixtures", copies_mixtures, true},
    Case{"copies long blocks among tiny ones", copies_long_among_tiny, true},
    Case{"copies views", copies_views, true},
    Case{"moves indexed items", moves_indexed_items, true},
    Case{"reports indices out of range", reports_indices_out_of_range, true},
    Case{"shares a list among layers", shares_a_list_among_layers, true},
    Case{"refuses overlaps and ignores empties", refuses_overlaps_and_ignores_empties, true},
    Case{"replays prepared transfers", replays_prepared_transfers, true},
    Case{"keeps stream order", keeps_stream_order, true},
    Case{"orders streams by fences", orders_streams_by_fences, false},
    Case{"frees only after use", frees_only_after_use, false},
    Case{"fills patterns", fills_patterns, true},
    Case{"fills views", fills_views, true},
    Case{"goes both ways on many threads", goes_both_ways_on_many_threads, true},
};

std::vector<Ends> ends_to_try(const Topology& topology) {
  constexpr std::size_t kMostMemories = 4;
  std::vector<Memory> memories =
      topology.is_default() ? std::vector{host(), gpu(0), gpu(1)} : topology.memories();
  memories.resize(std::min(memories.size(), kMostMemories));
  std::vector<Ends> all;
  for (const Memory from : memories) {
    for (const Memory to : memories) {
      if (!topology.link(from, to)) continue;
      all.push_back({from, to});
      // The other ways of pinning are tried with the first GPU alone.
      if ((from != host() && to != host()) || std::max(from, to) > gpu(0)) continue;
      for (const Pinning pinning : {Pinning::pageable, Pinning::registered,
                                    Pinning::twice_registered, Pinning::half_registered}) {
        all.push_back({from, to, pinning});
      }
    }
  }
  return all;
}

}  // namespace

std::vector<ConformanceResult> check_backend(Backend& backend, std::uint64_t seed) {
  constexpr std::array kPinningNames{"", ", pageable", ", registered", ", registered in two halves",
                                     ", half registered"};
  std::vector<ConformanceResult> results;
  Random seeds(seed);
  for (const Ends& ends : ends_to_try(backend.topology())) {
    for (const Case& test : kCases) {
      if (ends.pinning != Pinning::allocated && !test.with_each_pinning) continue;
      ConformanceResult& result = results.emplace_back();
      result.name = detail::text(test.name, " (", ends.from, " to ", ends.to,
                                 kPinningNames.at(static_cast<std::size_t>(ends.pinning)), ")");
      try {
        Rig rig(backend, seeds());
        test.run(rig, ends);
        rig.check();
      } catch (const std::exception& error) {
        result.failure = error.what();
      }
    }
  }
  return results;
}

}  // namespace copyplan::testing
