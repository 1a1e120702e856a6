#include <cstring>

#include "cuda/track.hpp"
#include "views.hpp"

namespace copyplan::bench {
namespace {

// The straight copy is the better of the engines' and a plain kernel's. Pageable memory is held to
// that of pinned memory.
void race_view(Track& track, Report& report, const Route& route, const View& view,
               const char* kind) {
  const std::string name = fmt::format("{} {}", route.name, view.name);
  if (!report.wants(name)) return;
  const Index bytes = view.shape().bytes();
  std::array<std::vector<double>, 3> times;
  Transfer transfer;
  for (int round = 0; round < (route.from == route.to ? 31 : 7); ++round) {
    void* const from = track.shifted(track.arenas.source(std::min(route.from, Place::pinned))).data;
    void* const to = track.shifted(track.arenas.target(std::min(route.to, Place::pinned))).data;
    const Storage source = track.shifted(track.arenas.source(route.from));
    const Storage target = track.shifted(track.arenas.target(route.to));
    times[0].push_back(track.time(
        [&] { must(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, track.stream)); }));
    times[1].push_back(track.time([&] { launch_plain_copy(to, from, bytes, track.stream); }));
    times[2].push_back(track.time([&] {
      transfer = {source, target, view.offset, 0, view.shape()};
      track.backend.submit(transfer, track.stream);
    }));
  }
  track.check(route, {&transfer, 1});
  const double ours = median(times[2]);
  report.add({name, fmt::format("{} {}", route.group, kind), "straight",
              std::min(median(times[0]), median(times[1])), ours,
              fmt::format("{:.1f} GB/s", static_cast<double>(bytes) / ours)});
}

// Keys and values of 32 layers. A block has its tokens first on the GPU, and its heads first on the
// host.
void race_cache(Track& track, Report& report, const Route& route) {
  const std::string name = fmt::format("{} KV swap of 256 blocks", route.name);
  if (!report.wants(name)) return;
  constexpr Stride kRow = CacheSwap::kHeadBytes;
  constexpr Stride kBlock = kRow * CacheSwap::kHeads * CacheSwap::kTokens;
  constexpr Index kPool = CacheSwap::kTensorBytes / kBlock;
  const bool is_upload = route.to == Place::device;
  const Strided offload(kRow, {{CacheSwap::kTokens, kRow * CacheSwap::kHeads, kRow},
                               {CacheSwap::kHeads, kRow, kRow * CacheSwap::kTokens}});
  const OwnedStorage table(track.backend, gpu(0), 4096);
  std::array<std::vector<double>, 2> times;
  std::vector<Transfer> transfers;
  for (int round = 0; round < 14; ++round) {
    const Storage from = track.shifted(track.arenas.source(route.from));
    const Storage to = track.shifted(track.arenas.target(route.to));
    std::vector<unsigned> lists = shuffled_sample(track.random, CacheSwap::kBlocks, kPool);
    for (const unsigned block : shuffled_sample(track.random, CacheSwap::kBlocks, kPool)) {
      lists.push_back(block);
    }
    const auto describe = [&] {
      transfers.clear();
      for (Index at = 0; at < kGiB; at += CacheSwap::kTensorBytes) {
        transfers.emplace_back(from, to, at, at, is_upload ? offload.reversed() : offload,
                               Table{kPool, kBlock, std::span(lists).first(CacheSwap::kBlocks)},
                               Table{kPool, kBlock, std::span(lists).last(CacheSwap::kBlocks)});
      }
    };
    const auto ours = [&] {
      describe();
      track.backend.submit(transfers, track.stream);
    };
    const auto by_hand = [&] {
      auto* const on_gpu = static_cast<unsigned*>(table.get().data);
      must(
          cudaMemcpyAsync(on_gpu, lists.data(), 4 * lists.size(), cudaMemcpyDefault, track.stream));
      launch_cache_swap({from.data, to.data, on_gpu, is_upload}, track.stream);
    };
    times.at(round % 2 == 0).push_back(round % 2 == 0 ? track.time(ours) : track.time(by_hand));
    describe();
    track.check(route, transfers);
  }
  report.add({name, "KV swap", "kernel", median(times[0]), median(times[1]),
              fmt::format("{:.1f} GB/s", kGiB / 2.0 / median(times[1]))});
}

}  // namespace

void race_tensors(Track& track, Report& report) {
  std::vector<View> drawn;
  testing::Random random(2);
  for (std::size_t i = 0; i < 15; ++i) drawn.push_back(random_view(random, 2 + i % 5));
  for (const Route& route : kRoutes) {
    for (const View& view : common_views()) race_view(track, report, route, view, "view");
    for (const View& view : permutations()) race_view(track, report, route, view, "perm");
    for (const View& view : drawn) race_view(track, report, route, view, "rand");
  }
  for (const Route& route : std::span(kRoutes).first(2)) race_cache(track, report, route);
}

}  // namespace copyplan::bench
