#pragma once

#include <fmt/format.h>

#include <cmath>
#include <functional>
#include <set>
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
  std::vector<Block> list;
  std::vector<Transfer> transfers;
};

struct Shape {
  enum Group : std::uint8_t { tuned, single, untuned };

  std::string name;
  Group group;
  std::function<void(testing::Random&, const Storage& from, const Storage& to, Work&)> make;
};

/// `count` of the numbers below `limit`, ascending.
inline std::vector<std::uint64_t> sample(testing::Random& random, std::uint64_t count,
                                         std::uint64_t limit) {
  std::vector<std::uint64_t> chosen(count);
  for (std::uint64_t& number : chosen) number = random.below(limit - count + 1);
  std::ranges::sort(chosen);
  for (std::uint64_t i = 0; i < count; ++i) chosen[i] += i;
  return chosen;
}

inline std::string size_name(std::uint64_t bytes) {
  return bytes % kGiB == 0   ? fmt::format("{} GiB", bytes / kGiB)
         : bytes % kMiB == 0 ? fmt::format("{} MiB", bytes / kMiB)
         : bytes % kKiB == 0 ? fmt::format("{} KiB", bytes / kKiB)
                             : fmt::format("{} B", bytes);
}

inline Shape scattered(std::uint64_t count, std::uint64_t bytes,
                       Shape::Group group = Shape::tuned) {
  return {fmt::format("{} x {}", count, size_name(bytes)), group,
          [=](auto& random, auto& from, auto& to, Work& work) {
            for (const std::uint64_t slot : sample(random, count, kGiB / (2 * bytes))) {
              work.list.push_back({2 * bytes * slot, 2 * bytes * slot, bytes});
            }
            work.transfers.emplace_back(from, to, work.list);
          }};
}

/// Unaligned pieces with sizes log-uniform from one byte.
inline Shape ragged(std::uint64_t count, std::uint64_t most, Shape::Group group = Shape::tuned) {
  return {fmt::format("{} x 1 B..{}", count, size_name(most)), group,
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
            work.transfers.emplace_back(from, to, work.list);
          }};
}

inline Shape column(std::uint64_t width, std::uint64_t rows, std::uint64_t pitch,
                    Shape::Group group = Shape::tuned) {
  return {fmt::format("{} rows of {}", rows, size_name(width)), group,
          [=](auto&, auto& from, auto& to, Work& work) {
            work.transfers.emplace_back(from, to, 0, 0, Strided{{width, rows}, {pitch}, {pitch}});
          }};
}

/// The outer layer of a cube of doubles, as six faces that do not overlap.
inline Shape faces(Index side, Shape::Group group = Shape::tuned) {
  return {fmt::format("6 faces of {}^3", side), group,
          [=](auto&, auto& from, auto& to, Work& work) {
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

/// One list of random block pairs in each of many tensors.
inline Shape paged(std::uint64_t blocks, std::uint64_t bytes, std::uint64_t tensors,
                   Shape::Group group = Shape::tuned) {
  return {fmt::format("{} x {} in {} tensors", blocks, size_name(bytes), tensors), group,
          [=](auto& random, auto& from, auto& to, Work& work) {
            const std::uint64_t pool = kGiB / tensors / bytes;
            std::vector<std::uint64_t> sources = sample(random, blocks, pool);
            random.shuffle(sources);
            for (const std::uint64_t target : sample(random, blocks, pool)) {
              work.list.push_back({sources[work.list.size()] * bytes, target * bytes, bytes});
            }
            random.shuffle(work.list);
            for (std::uint64_t i = 0; i < tensors; ++i) {
              const auto tensor = [&](const Storage& all) {
                return Storage{all.memory, static_cast<std::byte*>(all.data) + i * pool * bytes,
                               pool * bytes};
              };
              work.transfers.emplace_back(tensor(from), tensor(to), work.list);
            }
          }};
}

inline Shape one(std::uint64_t bytes, Shape::Group group = Shape::single) {
  return {"one of " + size_name(bytes), group, [=](auto&, auto& from, auto& to, Work& work) {
            work.transfers.emplace_back(from, to, Block{0, 0, bytes});
          }};
}

inline std::vector<Shape> shapes() {
  constexpr Shape::Group kUntuned = Shape::untuned;
  return {one(64),
          one(kGiB),
          scattered(8, 4 * kKiB),
          scattered(32, 256),
          scattered(1024, 256),
          scattered(65536, 64),
          scattered(4096, 4 * kKiB),
          scattered(4096, 32 * kKiB),
          scattered(256, kMiB),
          column(8, 8192, 64 * kKiB),
          column(8, 262144, 4 * kKiB),
          column(256, 8192, 64 * kKiB),
          ragged(2048, kMiB),
          faces(256),
          paged(256, 4 * kKiB, 160),
          scattered(3, 1000, kUntuned),
          scattered(700, 12'000, kUntuned),
          scattered(20, 5 * kMiB, kUntuned),
          ragged(20'000, 700, kUntuned),
          column(24, 50'000, 1000, kUntuned),
          column(20'000, 3000, 30'000, kUntuned),
          faces(70, kUntuned),
          paged(40, 16 * kKiB, 64, kUntuned),
          one(300'000, kUntuned)};
}

}  // namespace copyplan::bench
