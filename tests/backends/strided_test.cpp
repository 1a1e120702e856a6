// Strided and indexed transfers: their reduction, their checks and their pieces.

#include "copyplan/backends/batch.hpp"
#include "copyplan/backends/mock.hpp"
#include "kit/rig.hpp"
#include "kit/views.hpp"
#include "pieces.hpp"
#include "support/checks.hpp"

namespace copyplan {
namespace {

using testing::Random;

// The checks never touch the storage, so it can be of any size.
struct Checked {
  std::byte start{};
  Storage first{gpu(0), &start, Index{1} << 44};
  Storage second{gpu(1), &start, Index{1} << 44};
  Batch batch;

  std::span<const Transfer> check(const std::vector<Transfer>& transfers) {
    return batch.merge(transfers);
  }
  bool accepts(const std::vector<Transfer>& transfers) {
    try {
      check(transfers);
      return true;
    } catch (const Error&) {
      return false;
    }
  }
};

TEST_CASE("axes are dropped, sorted and merged") {
  CHECK((Strided(4, {{5, 24, 24}, {1, 9, 9}, {6, 4, 4}}).reduced() == Strided(120)));
  CHECK((Strided(4, {{5, 24, 4}, {6, 4, 20}}).reduced().dims() == 3));
  CHECK((Strided(2, {{3, 0, 14}, {7, 0, 2}}).reduced() == Strided(2, {{21, 0, 2}})));
  CHECK((Strided(2, {{3, -14, 14}, {7, -2, 2}}).reduced() == Strided(2, {{21, -2, 2}})));
  CHECK((Strided({8, 4, 3}, {}, {16}) == Strided(8, {{4, 8, 16}, {3, 32, 64}})));
  CHECK(!Strided(4, {{5, 24, 4}, {6, 4, 20}}).pitched());
  CHECK_REFUSED(too_large, "8 axes", Strided(1, std::vector<Axis>(9, {2, 1, 1})));
}

TEST_CASE_FIXTURE(Checked, "negative strides are held to the start of the storage") {
  const Strided backwards(4, {{10, -4, 4}});
  CHECK(accepts({{first, second, 36, 0, backwards}}));
  CHECK_REFUSED(invalid_argument, "1 bytes before the start of its source",
                check({{first, second, 35, 0, backwards}}));
  CHECK_REFUSED(invalid_argument, "folds", check({{first, second, 0, 0, Strided(4, {{2, 4, 0}})}}));
}

TEST_CASE_FIXTURE(Checked, "a trillion interleaved runs are told apart from their strides") {
  constexpr Index kMany = 1 << 20;
  constexpr Stride kRow = 8 << 20;
  const Strided transposed(4, {{kMany, 8, kRow}, {kMany, kRow, 8}});
  CHECK(accepts({{first, first, 0, 4, transposed}}));
  CHECK_REFUSED(overlap, "reads and writes", check({{first, first, 0, 7, transposed}}));
  CHECK(accepts({{first, first, 0, 4, Strided(4, {{Index{1} << 38, 16, 24}})}}));
}

TEST_CASE_FIXTURE(Checked, "overlaps among any signed strides are found exactly") {
  Random random(1);
  int refused = 0;
  for (int round = 0; round < 20'000; ++round) {
    const auto stride = [&] { return static_cast<Stride>(random.below(81)) - 40; };
    std::vector<Transfer> transfers;
    for (Index left = random.between(1, 2); left > 0; --left) {
      Strided shape(random.between(1, 3));
      for (Index axes = random.below(4); axes > 0; --axes) {
        shape.repeat({random.between(2, 5), stride(), stride()});
      }
      transfers.emplace_back(first, first, 500 + random.below(200), 500 + random.below(200), shape);
    }
    std::vector<int> uses(1200);
    bool clash = false;
    for (const bool writing : {false, true}) {
      for (const Transfer& transfer : transfers) {
        transfer.for_each_block([&](const Block& block) {
          for (Index i = 0; i < block.bytes; ++i) {
            clash |= uses[(writing ? block.to : block.from) + i]++ > 0 && writing;
          }
        });
      }
    }
    REQUIRE_MESSAGE(accepts(transfers) != clash, "round ", round);
    refused += clash;
  }
  CHECK(refused > 4000);
  CHECK(refused < 16'000);
}

TEST_CASE_FIXTURE(Checked, "a shuffled list on a grid is checked where it lies") {
  Random random(1);
  for (const Index spread : {1U, 100'000U}) {
    std::vector<Block> list;
    for (Index i = 0; i < 500; ++i) list.push_back({i, 7 + 48 * i * spread, 48 - i % 2});
    random.shuffle(list);
    CHECK(check({{first, second, list}})[0].blocks.data() == list.data());
    for (const Index skew : {0U, 1U, 46U}) {
      list[499].to = list[3].to + skew;
      CHECK_REFUSED(overlap, "twice", check({{first, second, list}}));
    }
  }
}

TEST_CASE_FIXTURE(Checked,
                  "each block of a long shuffled list is held to its bounds and its neighbours") {
  Random random(1);
  for (const Index most_bytes : {1U, 90U}) {
    std::vector<Block> list;
    Index end = 0;
    for (Index i = 0; i < 601; ++i) {
      list.push_back({2 * end, end, 9 + random.between(1, most_bytes)});
      end += list.back().bytes;
    }
    random.shuffle(list);
    const Storage from{gpu(0), &start, 2 * end};
    const Storage to{gpu(1), &start, end};
    REQUIRE(check({{from, to, list}})[0].blocks.data() == list.data());
    for (const std::size_t i : {0U, 255U, 256U, 599U, 600U}) {
      const auto [source, target, bytes] = list[i];
      for (const Block wrong :
           {Block{2 * end - bytes + 1, target, bytes}, Block{source, end, bytes},
            Block{~Index{0}, target, bytes}, Block{source, target + 1, bytes},
            Block{source, target, bytes + 1}, Block{source, target, ~Index{0}}}) {
        list[i] = wrong;
        CHECK(!accepts({{from, to, list}}));
      }
      list[i] = {source, target, bytes};
    }
  }
}

TEST_CASE_FIXTURE(Checked, "lists of indices are checked, on the host for their range too") {
  const Storage four{gpu(1), &start, 64};
  const std::vector<std::int64_t> past{0, 4};
  const std::vector<std::int32_t> back{-4, 1, -5};
  const auto scatter = [&](const Table& table) {
    check({{first, four, 0, 0, Strided(16), {3, 16}, table}});
  };
  CHECK_REFUSED(invalid_argument, "index 4 at position 1", scatter({4, 16, past}));
  CHECK_REFUSED(invalid_argument, "index -4 at position 0", scatter({4, 16, back}));
  CHECK_REFUSED(invalid_argument, "index -5 at position 2", scatter({4, 16, back, true}));
  CHECK_REFUSED(invalid_argument, "reaches byte 80", scatter({5, 16, past}));
  CHECK_REFUSED(invalid_argument, "folds", scatter({5, 8, past}));
  CHECK_REFUSED(invalid_argument, "needs a list", scatter({4, 16}));
  CHECK_REFUSED(invalid_argument, "has 3 items", scatter({4, 16, std::vector<int>(4)}));
  CHECK_REFUSED(invalid_argument, "one list has 2",
                check({Transfer::rows(first, second, 16, past, back)}));
  CHECK(check({Transfer::rows(first, second, 16, std::vector<int>(), {})}).empty());
}

TEST_CASE_FIXTURE(Checked,
                  "items may move within one table, if the host can see that they differ") {
  const std::vector<int> from{1, 1, 2};
  const std::vector<int> to{5, 6, 5};
  const std::vector<int> chained{5, 2, 7};
  const Indices hidden(gpu(2), to.data(), 3);
  CHECK(accepts({Transfer::rows(first, first, 64, from, to)}));
  CHECK_REFUSED(overlap, "reads and writes",
                check({Transfer::rows(first, first, 64, from, chained)}));
  CHECK_REFUSED(overlap, "twice",
                check({Transfer::rows(second, first, 64, {}, to),
                       Transfer::rows(second, first, 64, {}, chained)}));
  CHECK_REFUSED(overlap, "indices in a GPU",
                check({Transfer::rows(first, first, 64, from, hidden)}));

  // Keys and values alternate in one pool, so no indices can make them meet.
  const auto half = [&](Index offset) {
    return Transfer(second, first, offset, offset, Strided(64), {3, 128}, {1000, 128, hidden});
  };
  CHECK(accepts({half(0), half(64)}));
  CHECK(!accepts({half(0), half(63)}));

  std::vector<int> list{1, 0};
  CHECK_REFUSED(overlap, "reads and writes",
                check({Transfer::rows(first, {host(), list.data(), 8}, 4, list, {})}));
}

TEST_CASE("the pieces of a transfer, each by way of a dense stretch, move the same bytes") {
  MockBackend mock;
  testing::Rig rig(mock, 1);
  const Storage from = rig.add(gpu(0), 8192);
  const Storage to = rig.add(gpu(0), 8192);
  const OwnedStorage middle(mock, gpu(0), 8192);
  const std::array rows{1, 0, 1};
  for (int round = 0; round < 300; ++round) {
    const testing::Views views(rig.random, 2048);
    Transfer whole = views.between(from, to);
    if (round % 2 == 0) whole.indexing.emplace(Table{4, 2048}, Table{4, 2048, rows});
    rig.expect({&whole, 1});
    whole = facing(whole, rig.random.pick({detail::Side::source, detail::Side::destination}));
    const Index most = rig.random.between(40, 5000);
    const detail::Pieces pieces(
        whole, round % 3 == 0 ? detail::tile_of(whole.shape, most) : detail::slab_of(whole, most));
    for (Index i = 0; i < pieces.size(); ++i) {
      REQUIRE(pieces[i].bytes() <= std::max(most, round % 3 == 0 ? whole.shape.width() : 0));
      const detail::Legs legs(pieces[i], middle, 0);
      mock.copy(legs.first);
      mock.copy(legs.second);
    }
    REQUIRE_NOTHROW(rig.check());
  }
}

}  // namespace
}  // namespace copyplan
