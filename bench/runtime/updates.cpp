// Scattered changes to a large table. Each side starts from a shuffled list, and its time includes
// building its own arguments from that.

#include <cstring>

#include "block_cache.hpp"
#include "runtime/race.hpp"
#include "sparse_update.hpp"

namespace copyplan::bench {
namespace {

constexpr Index kWidth = examples::kRowLength;
constexpr Index kWords = kGiB / sizeof(unsigned);
constexpr Index kRows = kWords / kWidth;
constexpr int kRounds = 21;

// A list for a kernel, which goes through pinned memory to the GPU.
class Table {
 public:
  explicit Table(const Runtime& runtime)
      : pinned_(runtime, host(), 4 * kMiB), device_(runtime, gpu(0), 4 * kMiB) {}

  template <class T>
  const T* upload(const std::vector<T>& list, Stream stream) {
    const std::size_t bytes = list.size() * sizeof(T);
    std::memcpy(pinned_.data(), list.data(), bytes);
    must(cudaMemcpyAsync(device_.data(), pinned_.data(), bytes, cudaMemcpyDefault, stream));
    return reinterpret_cast<const T*>(device_.data());
  }

 private:
  Buffer<std::byte> pinned_;
  Buffer<std::byte> device_;
};

Range words_of(Range piece) { return piece; }
Range words_of(unsigned row) { return {row * kWidth, (row + 1) * kWidth}; }

// `choose` lists what changes: rows by number, or pieces as ranges of words.
template <std::size_t Rank>
void update(Report& report, const Machine& machine, const std::string& name,
            const std::string& group, const auto& choose) {
  if (!report.wants(name)) return;
  const Runtime runtime(machine.backend());
  const OwnedStream stream(machine.backend(), gpu(0));
  Buffer<unsigned> pinned(runtime, host(), kWords);
  Buffer<unsigned> plain(runtime, gpu(0), kWords);
  Table list(runtime);
  pinned.fill(0);
  std::array<Index, Rank> extents{};
  extents.fill(kWidth);
  extents[0] = Rank == 1 ? kWords : kRows;
  Array<unsigned, Rank> table(runtime, pinned.data(), extents);
  std::mt19937_64 random(1);

  const auto upload = [&](Range words) {
    must(cudaMemcpyAsync(plain.data() + words.begin, pinned.data() + words.begin,
                         words.size() * sizeof(unsigned), cudaMemcpyDefault, stream));
  };
  const auto whole = [&] { return time_to_completion([&] { upload({0, kWords}); }); };
  const auto one_by_one = [&] {
    const auto changed = choose(random);
    return time_to_completion([&] {
      for (const auto each : changed) upload(words_of(each));
    });
  };
  const auto by_kernel = [&] {
    const auto changed = choose(random);
    const auto count = static_cast<unsigned>(changed.size());
    return time_to_completion([&] {
      const auto* const listed = list.upload(changed, stream);
      if constexpr (std::is_same_v<decltype(listed), const Range* const>) {
        launch_pieces(pinned.data(), plain.data(), listed, count, stream);
      } else {
        launch_gather(pinned.data(), plain.data(), listed, listed, count, 4 * kWidth, stream);
      }
    });
  };
  const auto by_array = [&] {
    const auto changed = choose(random);
    // No side's time has the host's own stores in it. Nothing can notice them while the GPU idles.
    for (const auto each : changed) {
      const Range words = words_of(each);
      std::fill_n(pinned.data() + words.begin, words.size(), static_cast<unsigned>(random()));
    }
    return time_to_completion([&] {
      std::vector<std::conditional_t<Rank == 1, Range, Box>> parts;
      parts.reserve(changed.size());
      for (const auto each : changed) {
        if constexpr (Rank == 1) {
          parts.push_back(words_of(each));
        } else {
          parts.emplace_back(Range{each, each + 1}, Range{0, kWidth});
        }
      }
      static_cast<void>(table.overwrite(host(), std::span(parts)));
      static_cast<void>(table.read(gpu(0), table.whole(), stream));
    });
  };
  // CUDA's calls take so long that the caches would be cold for the side after them.
  const auto [by_hand, ours] = race(kRounds, by_kernel, by_array);
  const auto [all, each] = race(3, whole, one_by_one);

  const auto on_gpu = table.read(gpu(0), table.whole(), stream);
  std::vector<unsigned> found(kWords);
  const unsigned* const first = &std::apply(on_gpu.view(), std::array<Index, Rank>{});
  machine.backend().copy({{gpu(0), first, kGiB}, {host(), found.data(), kGiB}});
  require(std::memcmp(found.data(), pinned.data(), kGiB) == 0);
  add_beside_cuda(report, name, group, by_hand, std::min(all, each), ours);
}

std::vector<unsigned> sorted_rows(std::mt19937_64& random) {
  std::vector<unsigned> rows;
  for (const Range words : examples::some_rows(kRows, random))
    rows.push_back(static_cast<unsigned>(words.begin / kWidth));
  return rows;
}

std::vector<unsigned> shuffled_rows(std::mt19937_64& random) {
  std::vector<unsigned> rows = sorted_rows(random);
  std::ranges::shuffle(rows, random);
  return rows;
}

// Pieces of 4 B to 4 KiB, in no order.
auto any_pieces(std::size_t count) {
  return [count](std::mt19937_64& random) {
    std::vector<Range> pieces(count);
    for (Range& piece : pieces) {
      piece.begin = random() % (kWords - 1024);
      piece.end = piece.begin + 1 + random() % 1024;
    }
    return pieces;
  };
}

// Swaps blocks out, and in again at other places.
void block_cache(Report& report, const Machine& machine) {
  constexpr unsigned kCount = 4096;
  constexpr Index kBlockWords = examples::kBlockBytes / sizeof(unsigned);
  constexpr Index kPool = 65536;
  const Runtime runtime(machine.backend());
  const OwnedStream stream(machine.backend(), gpu(0));
  Buffer<unsigned> swap_space(runtime, host(), kPool * kBlockWords);
  std::iota(swap_space.data(), swap_space.data() + swap_space.size(), 0);
  std::vector<unsigned> expected(swap_space.data(), swap_space.data() + swap_space.size());
  auto cache = Buffer<unsigned>::from(runtime, gpu(0), expected);
  std::array tables{Table(runtime), Table(runtime)};
  std::mt19937_64 random(1);

  using Pairs = std::vector<BlockPair>;
  using Swap = std::function<void(Buffer<unsigned>&, Buffer<unsigned>&, const Pairs&)>;
  const auto side = [&](const Swap& swap) {
    return [&, swap] {
      const Pairs out = examples::some_pairs(kCount, kPool, random);
      Pairs in = examples::some_pairs(kCount, kPool, random);
      const std::vector<unsigned> before = expected;
      for (Index i = 0; i < kCount; ++i) {
        in[i].from = out[i].to;
        std::copy_n(&before[out[i].from * kBlockWords], kBlockWords,
                    &expected[in[i].to * kBlockWords]);
      }
      return time_to_completion([&] {
        swap(cache, swap_space, out);
        swap(swap_space, cache, in);
      });
    };
  };
  const auto by_cuda = [&](Buffer<unsigned>& from, Buffer<unsigned>& to, const Pairs& pairs) {
    std::vector<void*> sources;
    std::vector<void*> targets;
    for (const BlockPair& pair : pairs) {
      sources.push_back(from.data() + pair.from * kBlockWords);
      targets.push_back(to.data() + pair.to * kBlockWords);
    }
    const std::vector<std::size_t> sizes(kCount, examples::kBlockBytes);
#if CUDART_VERSION >= 13000
    cudaMemcpyAttributes attributes{};
    attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    std::size_t first = 0;
    must(cudaMemcpyBatchAsync(targets.data(), sources.data(), sizes.data(), kCount, &attributes,
                              &first, 1, stream));
#else
    for (unsigned i = 0; i < kCount; ++i)
      must(cudaMemcpyAsync(targets[i], sources[i], sizes[i], cudaMemcpyDefault, stream));
#endif
  };
  const auto by_kernel = [&](Buffer<unsigned>& from, Buffer<unsigned>& to, const Pairs& pairs) {
    std::vector<unsigned> blocks(2 * kCount);
    for (unsigned i = 0; i < kCount; ++i) {
      blocks[i] = static_cast<unsigned>(pairs[i].from);
      blocks[kCount + i] = static_cast<unsigned>(pairs[i].to);
    }
    const unsigned* const listed = tables[&from == &cache ? 0 : 1].upload(blocks, stream);
    launch_gather(from.data(), to.data(), listed, listed + kCount, kCount, examples::kBlockBytes,
                  stream);
  };
  const auto by_us = [&](Buffer<unsigned>& from, Buffer<unsigned>& to, const Pairs& pairs) {
    examples::swap_blocks(machine.backend(), from, to, pairs, stream);
  };
  const auto [calls, by_hand, ours] = race(7, side(by_cuda), side(by_kernel), side(by_us));
  require(cache.to_vector() == expected);
  add_beside_cuda(report, "block cache", "block-cache", by_hand, calls, ours);
}

}  // namespace

void updates(Report& report, const Machine& machine) {
  update<1>(report, machine, "1% of rows, shuffled ranges", "sparse-update", shuffled_rows);
  update<2>(report, machine, "1% of rows, shuffled boxes", "sparse-update", shuffled_rows);
  update<1>(report, machine, "1% of rows, sorted ranges", "sorted-update", sorted_rows);
  update<2>(report, machine, "1% of rows, sorted boxes", "sorted-update", sorted_rows);
  for (const std::size_t count : {30U, 1000U, 30'000U}) {
    const std::string name = fmt::format("{} shuffled pieces", count);
    update<1>(report, machine, name, "other-updates", any_pieces(count));
  }
  if (report.wants("block cache")) block_cache(report, machine);
}

}  // namespace copyplan::bench
