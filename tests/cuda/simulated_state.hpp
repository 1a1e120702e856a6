#pragma once

#include <cuda_runtime_api.h>

#include <bit>
#include <optional>

#include "cuda/simulated.hpp"
#include "mock/queues.hpp"

struct CUgraph_st {
  std::vector<std::function<void()>> work;
};
struct CUstream_st {
  int device = 0;
  unsigned long long id = 0;
  copyplan::Stream queue;
  std::unique_ptr<CUgraph_st> capture;
};
struct CUevent_st {
  int device = 0;
  copyplan::Fence fence;
};

namespace copyplan::simulated {

inline constexpr std::uint64_t kTranslation = std::uint64_t{1} << 60;

struct Allocation {
  enum Kind : std::uint8_t { device, pinned, registered } kind;
  Range addresses;
  int owner = 0;
  bool is_pool = false;
};

/// The simulated machine. Each call holds `mutex`, and so does the queued work that it runs.
struct State {
  Setup setup;
  std::recursive_mutex mutex;
  std::shared_ptr<detail::Queues> queues = std::make_shared<detail::Queues>(1);
  std::map<std::uint64_t, Allocation> allocations;  // By their ends.
  std::vector<CUstream_st> default_streams;
  std::set<std::pair<int, int>> enabled_peers;
  std::map<std::string, int> calls;
  Launches launches;
  std::vector<std::string> misuses;
  std::int64_t successes_left = -1;
  std::int64_t live_handles = 0;
  unsigned long long next_stream_id = 0;

  const Allocation* find(std::uint64_t address) const {
    const auto found = allocations.upper_bound(address);
    return found != allocations.end() && found->second.addresses.begin <= address ? &found->second
                                                                                  : nullptr;
  }
  const Allocation* find(const void* pointer) const {
    return find(std::bit_cast<std::uint64_t>(pointer));
  }
  /// The address by which a device's kernels reach a byte of an allocation.
  std::optional<std::uint64_t> mapped(const Allocation& allocation, std::uint64_t address,
                                      int device) const;
  CUstream_st& stream(cudaStream_t handle);
  void push(cudaStream_t handle, std::function<void()> work);
  void finish(cudaStream_t handle);
};

State& state();
int& current_device();

/// One call to the runtime. Its result becomes the thread's last error if it is one.
cudaError_t call(const char* name, bool can_fail, const std::function<cudaError_t(State&)>& body);

}  // namespace copyplan::simulated
