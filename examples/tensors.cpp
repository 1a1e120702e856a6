// Permutes a tensor, gathers rows, and swaps blocks of a cache whose two sides differ in order.

#include <array>
#include <copyplan/backends/host.hpp>
#include <numeric>
#include <vector>

using namespace copyplan;

namespace {

struct Floats : std::vector<float> {
  explicit Floats(std::size_t count) : std::vector<float>(count) {
    std::iota(begin(), end(), 0.0F);
  }
  Storage storage() { return {host(), data(), size() * sizeof(float)}; }
};

bool transposes(Backend& backend) {
  constexpr Stride kRows = 300;
  constexpr Stride kColumns = 500;
  Floats matrix(kRows * kColumns);
  Floats result(kRows * kColumns);

  // Each axis is a count, a step in the source and a step in the destination.
  const Strided transpose(4, {{kRows, 4 * kColumns, 4}, {kColumns, 4, 4 * kRows}});
  backend.copy({matrix.storage(), result.storage(), 0, 0, transpose});

  return result[7 * kRows + 2] == matrix[2 * kColumns + 7];
}

bool gathers(Backend& backend) {
  constexpr Index kRowBytes = 64;
  Floats table(1000 * 16);
  Floats packed(3 * 16);

  const std::vector<std::int64_t> rows{812, 3, 77};
  backend.copy(Transfer::rows(table.storage(), packed.storage(), kRowBytes, rows, {}));

  return packed[2 * 16] == table[77 * 16];
}

bool swaps_blocks(Backend& backend) {
  constexpr Stride kTokens = 16;
  constexpr Stride kHeads = 8;
  constexpr Stride kHead = 256;  // Bytes.
  constexpr Stride kBlock = kTokens * kHeads * kHead;
  constexpr Index kPoolBlocks = 10;
  constexpr std::size_t kLayers = 4;
  std::vector<Floats> live(kLayers, Floats(kPoolBlocks * kBlock / 4));
  std::vector<Floats> saved = live;
  const std::array<std::int32_t, 2> evicted{7, 2};
  const std::array<std::int32_t, 2> free_blocks{0, 5};

  // A live block has its tokens first, and a saved one its heads.
  const Strided block(kHead, {{kTokens, kHeads * kHead, kHead}, {kHeads, kHead, kTokens * kHead}});
  std::vector<Transfer> layers;
  for (std::size_t i = 0; i < kLayers; ++i) {
    layers.emplace_back(live[i].storage(), saved[i].storage(), 0, 0, block,
                        Table{kPoolBlocks, kBlock, evicted},
                        Table{kPoolBlocks, kBlock, free_blocks});
  }
  backend.copy(layers);

  const auto first_float = [](Stride bytes) { return static_cast<std::size_t>(bytes / 4); };
  return saved[3][first_float(5 * kBlock + kTokens * kHead)] ==
         live[3][first_float(2 * kBlock + kHead)];
}

}  // namespace

int main() {
  HostBackend backend;
  return transposes(backend) && gathers(backend) && swaps_blocks(backend) ? 0 : 1;
}
