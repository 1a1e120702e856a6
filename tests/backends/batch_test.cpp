#include "copyplan/backends/batch.hpp"

#include "copyplan/testing/random.hpp"
#include "support/allocations.hpp"
#include "support/checks.hpp"

namespace copyplan {
namespace {

struct Pools {
  std::vector<std::byte> bytes = std::vector<std::byte>(2 << 16);
  Storage first{gpu(0), bytes.data(), 1 << 16};
  Storage second{gpu(0), &bytes[1 << 16], 1 << 16};
  Batch batch;

  std::vector<Block> merged(const std::vector<Transfer>& transfers) {
    std::vector<Block> blocks;
    for (const Transfer& transfer : batch.merge(transfers)) {
      transfer.for_each_block([&](const Block& block) { blocks.push_back(block); });
    }
    return blocks;
  }
};

TEST_CASE_FIXTURE(Pools, "blocks are merged where both sides are adjacent, in a list or singly") {
  const std::vector<Block> list =
      blocks_of(std::to_array<BlockPair>({{2, 12}, {0, 10}, {1, 11}, {3, 20}, {9, 21}}), 16);
  const std::vector<Block> expected{{0, 160, 48}, {48, 320, 16}, {144, 336, 16}};
  std::vector<Transfer> singles;
  singles.reserve(list.size());
  for (const Block& block : list) singles.emplace_back(first, second, block);
  CHECK((merged({{first, second, list}}) == expected));
  CHECK((merged(singles) == expected));
}

TEST_CASE_FIXTURE(Pools, "blocks are never merged across allocations") {
  std::vector<std::byte> other(32);
  const std::vector<Transfer> adjacent{
      {{host(), other.data(), 16}, first, Block{0, first.bytes - 16, 16}},
      {{host(), &other[16], 16}, second, Block{0, 0, 16}}};
  CHECK(batch.merge(adjacent).size() == 2);
}

TEST_CASE_FIXTURE(Pools, "empty pieces go, strides reduce, and a tidy list is not copied") {
  const std::vector<Block> holes{{0, 0, 0}, {1 << 30, 5, 0}};
  CHECK(merged({{first, second, holes},
                {first, second, Block{}},
                {first, second, 0, 0, {{4, 0}, {4}, {4}}}})
            .empty());
  CHECK(merged({{first, second, 0, 0, {{8, 4, 3}, {8, 32}, {8, 32}}}}).size() == 1);
  const std::vector<Block> tidy{{64, 0, 8}, {0, 8, 8}};
  CHECK(batch.merge(std::array{Transfer(first, second, tidy)})[0].blocks.data() == tidy.data());
}

TEST_CASE_FIXTURE(Pools, "a destination that overlaps a source or a destination is refused") {
  const std::vector<Block> chain = blocks_of(std::to_array<BlockPair>({{1, 2}, {2, 3}}), 16);
  const std::vector<Block> shared_source =
      blocks_of(std::to_array<BlockPair>({{1, 2}, {1, 4}}), 16);
  CHECK_REFUSED(overlap, "reads and writes", merged({{first, first, chain}}));
  CHECK_REFUSED(overlap, "reads and writes",
                merged({{first, second, Block{0, 0, 16}}, {second, first, Block{32, 15, 16}}}));
  CHECK_REFUSED(overlap, "twice",
                merged({{first, second, Block{0, 0, 16}}, {first, second, Block{32, 15, 16}}}));
  CHECK_REFUSED(overlap, "reads and writes", merged({{first, first, Block{0, 8, 9}}}));
  CHECK(merged({{first, first, shared_source}}).size() == 2);
}

TEST_CASE_FIXTURE(Pools, "a transfer that leaves its storage or folds onto itself is refused") {
  constexpr std::uint64_t kMost = ~std::uint64_t{0};
  const std::vector<Block> wraps{{0, 0, 1}, {kMost, 9, 2}};
  const std::vector<Block> past{{0, 0, 1}, {9, 1 << 16, 1}};
  const std::vector<Block> huge =
      blocks_of(std::to_array<BlockPair>({{0, 0}, {1, kMost / 8 + 2}}), 8);
  CHECK_REFUSED(invalid_argument, "source", merged({{first, second, wraps}}));
  CHECK_REFUSED(invalid_argument, "reaches byte 65537 of its destination",
                merged({{first, second, past}}));
  CHECK_REFUSED(invalid_argument, "destination", merged({{first, second, huge}}));
  CHECK_REFUSED(invalid_argument, "source",
                merged({{first, second, 0, 0, {{1, 3}, {kMost / 2 + 1}, {1}}}}));
  CHECK_REFUSED(invalid_argument, "folds onto itself",
                merged({{first, second, 0, 0, {{8, 2}, {8}, {7}}}}));
  CHECK_REFUSED(invalid_argument, "folds onto itself",
                merged({{first, second, 0, 0, {{8, 2, 2}, {8, 16}, {8, 15}}}}));
  CHECK_REFUSED(invalid_argument, "null pointer", merged({{{host(), nullptr, 8}, second}}));
}

TEST_CASE_FIXTURE(Pools, "overlaps are found exactly, among strided regions and long lists alike") {
  testing::Random random(1);
  int refused = 0;
  for (int round = 0; round < 20'000; ++round) {
    const std::uint64_t row = random.between(8, 20);
    const std::uint64_t plane = 6 * row + random.below(2);
    const auto pitch = [&] {
      return random.percent(80) ? Pitch{row, plane} : Pitch{row + 1, 2 * plane};
    };
    std::vector<Transfer> transfers;
    for (std::uint64_t left = random.between(1, 3); left > 0; --left) {
      const Extent extent{random.between(1, 3), random.between(1, 6), random.between(1, 7)};
      transfers.push_back(
          {first, first, random.below(1500), random.below(1500), {extent, pitch(), pitch()}});
    }
    std::vector<Block> list(random.pick<std::size_t>({0, 0, 2, 150}));
    for (Block& block : list) block = {random.below(60'000), random.below(60'000), 1};
    transfers.emplace_back(first, first, list);

    std::vector<int> uses(first.bytes);
    bool clash = false;
    for (const bool writing : {false, true}) {
      for (const Transfer& transfer : transfers) {
        transfer.for_each_block([&](const Block& block) {
          for (std::uint64_t i = 0; i < block.bytes; ++i) {
            clash |= uses[(writing ? block.to : block.from) + i]++ > 0 && writing;
          }
        });
      }
    }
    clash ? void(error_of(ErrorCode::overlap, [&] { batch.merge(transfers); }))
          : void(batch.merge(transfers));
    refused += clash;
  }
  CHECK(refused > 4000);
  CHECK(refused < 16'000);
}

TEST_CASE_FIXTURE(Pools, "once warm, merging allocates nothing") {
  std::vector<Block> list;
  for (std::uint64_t i = 0; i < 1000; ++i) list.push_back({8 * i, 8 * (i * 7 % 1000) + 8000, 8});
  const std::array transfers{Transfer(first, first, list),
                             Transfer(second, second, Block{0, 9, 9})};
  batch.merge(transfers);
  CHECK(allocations::during([&] { batch.merge(transfers); }) == 0);
}

}  // namespace
}  // namespace copyplan
