#pragma once

#include <map>
#include <memory>
#include <thread>

#include "copyplan/backends/backend.hpp"

namespace copyplan::detail::inline runtime {

/// One of the runtime's own streams. It lasts while anybody holds it.
using Lane = std::shared_ptr<const OwnedStream>;

/// The streams on which the runtime's copies overlap the caller's kernels. A copy that waits holds
/// up those behind it, so each of the caller's streams and threads has lanes of its own.
class Lanes {
 public:
  explicit Lanes(Backend& backend) : backend_(backend) {}

  /// Both for the caller's stream with this id.
  Lane for_uploads(Memory memory, std::uint64_t stream) {
    return get({Use::upload, memory, stream});
  }
  Lane for_write_backs(Memory memory, std::uint64_t stream) {
    return get({Use::write_back, memory, stream});
  }
  /// For copies that this thread will wait for.
  Lane for_this_thread(Memory memory) {
    return get({Use::blocking, memory, std::hash<std::thread::id>()(std::this_thread::get_id())});
  }

 private:
  enum class Use : std::uint8_t { upload, write_back, blocking };
  using Key = std::tuple<Use, Memory, std::uint64_t>;

  Lane get(const Key& key) {
    constexpr std::size_t kMostLanes = 256;  // Streams and threads come and go unannounced.
    if (const auto found = lanes_.find(key); found != lanes_.end()) return found->second;
    if (lanes_.size() >= kMostLanes) lanes_.clear();
    const Lane lane = std::make_shared<OwnedStream>(backend_, std::get<Memory>(key));
    return lanes_.emplace(key, lane).first->second;
  }

  Backend& backend_;
  std::map<Key, Lane> lanes_;
};

}  // namespace copyplan::detail::inline runtime
