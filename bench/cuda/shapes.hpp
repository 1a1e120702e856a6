#pragma once

#include <fmt/format.h>

#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "copyplan/backends/transfer.hpp"
#include "copyplan/testing/random.hpp"

namespace copyplan::bench {

inline constexpr std::uint64_t kKiB = 1024;
inline constexpr std::uint64_t kMiB = kKiB * kKiB;
inline constexpr std::uint64_t kGiB = kKiB * kMiB;
/// Each repetition shifts its sources and its destinations by up to this much.
inline constexpr std::uint64_t kSlack = 16 * kMiB;

/// One repetition's transfers between two arenas of 1 GiB.
struct Work {
  void clear() {
    list.clear();
    transfers.clear();
    pairs.clear();
    block_bytes = 0;
  }

  std::vector<Block> list;
  std::vector<Transfer> transfers;
  /// For blocks of one size: the list in the forms that callers bring.
  std::uint64_t block_bytes = 0;
  std::vector<BlockPair> pairs;
  std::vector<unsigned> sources;
  std::vector<unsigned> targets;
};

struct Shape {
  std::string name;
  std::function<void(testing::Random&, const Storage& from, const Storage& to, Work&)> make;
};

/// `count` different numbers below `limit`, in random order.
inline std::vector<unsigned> shuffled_sample(testing::Random& random, std::uint64_t count,
                                             std::uint64_t limit) {
  const std::uint64_t step = limit / count;
  std::vector<unsigned> chosen(count);
  for (std::uint64_t i = 0; i < count; ++i) chosen[i] = unsigned(i * step + random.below(step));
  random.shuffle(chosen);
  return chosen;
}

inline std::string size_name(std::uint64_t bytes) {
  return bytes % kGiB == 0   ? fmt::format("{} GiB", bytes / kGiB)
         : bytes % kMiB == 0 ? fmt::format("{} MiB", bytes / kMiB)
         : bytes % kKiB == 0 ? fmt::format("{} KiB", bytes / kKiB)
                             : fmt::format("{} B", bytes);
}

/// Unaligned pieces with sizes log-uniform from one byte.
inline Shape ragged(std::uint64_t count, std::uint64_t most) {
  return {fmt::format("{} x 1 B..{}", count, size_name(most)),
          [=](auto& random, auto& from, auto& to, Work& work) {
            // Every repetition has the same sizes, in another order.
            std::vector<std::uint64_t> sizes;
            std::uint64_t total = 0;
            for (std::uint64_t i = 0; i < count; ++i) {
              sizes.push_back(static_cast<std::uint64_t>(
                  std::pow(most, static_cast<double>(i) / static_cast<double>(count - 1))));
              total += sizes.back();
            }
            random.shuffle(sizes);
            const std::uint64_t gap = (kGiB - total) / count;
            std::uint64_t at = 0;
            for (const std::uint64_t bytes : sizes) {
              work.list.push_back({at + random.below(gap), at + random.below(gap), bytes});
              at += bytes + gap;
            }
            random.shuffle(work.list);
            work.transfers.emplace_back(from, to, work.list);
          }};
}

inline Shape column(std::uint64_t width, std::uint64_t rows, std::uint64_t pitch) {
  return {fmt::format("{} rows of {}", rows, size_name(width)),
          [=](auto&, auto& from, auto& to, Work& work) {
            work.transfers.emplace_back(from, to, 0, 0, Strided{{width, rows}, {pitch}, {pitch}});
          }};
}

/// The outer layer of a cube of doubles, as six faces that do not overlap.
inline Shape faces(Index side) {
  return {fmt::format("6 faces of {}^3", side), [=](auto&, auto& from, auto& to, Work& work) {
            const Layout cube(copyplan::Shape({side, side, side}, 8));
            Box rest = cube.window();
            for (std::size_t axis = 0; axis < 3; ++axis) {
              for (const Index at : {Index{0}, side - 1}) {
                Box face = rest;
                face[axis] = {at, at + 1};
                work.transfers.emplace_back(from, to, cube.offset(face), cube.offset(face),
                                            strided(face, cube, cube));
              }
              rest[axis] = {1, side - 1};
            }
          }};
}

/// One list of random block pairs, in each of some tensors.
inline Shape scattered(std::uint64_t blocks, std::uint64_t bytes, std::uint64_t tensors = 1) {
  const std::string layers = tensors > 1 ? fmt::format(" in {} tensors", tensors) : "";
  return {fmt::format("{} x {}{}", blocks, size_name(bytes), layers),
          [=](auto& random, auto& from, auto& to, Work& work) {
            const std::uint64_t pool = kGiB / tensors / bytes;
            work.block_bytes = bytes;
            work.sources = shuffled_sample(random, blocks, pool);
            work.targets = shuffled_sample(random, blocks, pool);
            for (std::size_t i = 0; i < blocks; ++i) {
              work.pairs.push_back({work.sources[i], work.targets[i]});
            }
            work.list = blocks_of(work.pairs, bytes);
            for (std::uint64_t i = 0; i < tensors; ++i) {
              const auto tensor = [&](const Storage& all) {
                return Storage{all.memory, static_cast<std::byte*>(all.data) + i * pool * bytes,
                               pool * bytes};
              };
              work.transfers.emplace_back(tensor(from), tensor(to), work.list);
            }
          }};
}

inline Shape one(std::uint64_t bytes) {
  return {"one of " + size_name(bytes), [=](auto&, auto& from, auto& to, Work& work) {
            work.transfers.emplace_back(from, to, Block{0, 0, bytes});
          }};
}

inline std::vector<Shape> shapes() {
  return {one(64),
          one(kGiB),
          scattered(8, 4 * kKiB),
          scattered(32, 256),
          scattered(1024, 256),
          scattered(65536, 64),
          scattered(4096, 4 * kKiB),
          scattered(262144, 512),
          scattered(4096, 32 * kKiB),
          scattered(256, kMiB),
          column(8, 8192, 64 * kKiB),
          column(8, 262144, 4 * kKiB),
          column(256, 8192, 64 * kKiB),
          ragged(2048, kMiB),
          faces(256),
          scattered(256, 4 * kKiB, 160),
          scattered(3, 1000),
          scattered(700, 12'000),
          scattered(20, 5 * kMiB),
          ragged(20'000, 700),
          column(24, 50'000, 1000),
          column(20'000, 3000, 30'000),
          faces(70),
          scattered(40, 16 * kKiB, 64),
          one(300'000)};
}

}  // namespace copyplan::bench
