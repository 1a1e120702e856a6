#pragma once

#include <future>

#include "copyplan/backends/cuda.hpp"
#include "cuda/kernels.hpp"
#include "cuda/shapes.hpp"

namespace copyplan::bench {

enum class Place : std::uint8_t { device, pinned, pageable };

/// A source and a destination of each kind of memory. The sources hold `source_byte`.
class Arenas {
 public:
  static constexpr std::uint64_t kBytes = kGiB + kSlack;

  explicit Arenas(CudaBackend& backend) : backend_(backend), pageable_(2 * kBytes / 8 + kMiB) {
    for (const Memory memory : {gpu(0), gpu(0), host(), host()}) {
      storage_.push_back(owned_.emplace_back(backend, memory, kBytes));
    }
    void* first = pageable_.data();
    std::size_t room = 8 * pageable_.size();
    auto* const words = static_cast<std::uint64_t*>(std::align(4096, 2 * kBytes, first, room));
    storage_.push_back({host(), words, kBytes});
    storage_.push_back({host(), words + kBytes / 8, kBytes});
    for (std::uint64_t i = 0; i < kBytes / 8; ++i) words[i] = source_word(i);
    for (const Place place : {Place::device, Place::pinned}) {
      must(cudaMemcpy(source(place).data, words, kBytes, cudaMemcpyDefault));
    }
  }

  [[nodiscard]] Storage source(Place place) const {
    return storage_.at(2 * static_cast<std::size_t>(place));
  }
  [[nodiscard]] Storage target(Place place) const {
    return storage_.at(2 * static_cast<std::size_t>(place) + 1);
  }

  /// Throws unless every byte of the runs, by offsets in the arenas, has arrived.
  void check(Place place, std::span<const Block> runs) {
    parts_.clear();
    for (const Block& run : runs) {
      for (std::uint64_t at = 0; at < run.bytes; at += 256 * kKiB) {
        parts_.push_back({run.from + at, run.to + at, std::min(256 * kKiB, run.bytes - at)});
      }
    }
    if (place == Place::pageable ? wrong_on_host() : wrong_by_kernel(place)) {
      throw std::runtime_error("a copy left wrong bytes");
    }
  }

 private:
  bool wrong_by_kernel(Place place) {
    auto* const wrong = static_cast<int*>(flag_.get().data);
    *wrong = 0;
    must(cudaMemcpy(table_.get().data, parts_.data(), parts_.size() * sizeof(Block),
                    cudaMemcpyDefault));
    launch_check(target(place).data, static_cast<Block*>(table_.get().data), parts_.size(), wrong,
                 nullptr);
    must(cudaDeviceSynchronize());
    return *wrong != 0;
  }

  [[nodiscard]] bool wrong_on_host() const {
    const auto* const from = static_cast<const std::byte*>(source(Place::pageable).data);
    const auto* const to = static_cast<const std::byte*>(target(Place::pageable).data);
    const std::size_t threads = parts_.size() > 200 ? 8 : 1;
    std::vector<std::future<bool>> shares;
    for (std::size_t first = 0; first < threads; ++first) {
      shares.push_back(
          std::async(threads > 1 ? std::launch::async : std::launch::deferred, [&, first] {
            const std::size_t count = parts_.size();
            return std::any_of(&parts_[count * first / threads],
                               parts_.data() + count * (first + 1) / threads, [&](const Block& b) {
                                 return std::memcmp(to + b.to, from + b.from, b.bytes) != 0;
                               });
          }));
    }
    return std::ranges::count_if(shares, [](auto& share) { return share.get(); }) > 0;
  }

  CudaBackend& backend_;
  std::vector<OwnedStorage> owned_;
  std::vector<std::uint64_t> pageable_;
  std::vector<Storage> storage_;
  OwnedStorage table_{backend_, gpu(0), 16 * kMiB};
  OwnedStorage flag_{backend_, host(), sizeof(int)};
  std::vector<Block> parts_;
};

}  // namespace copyplan::bench
