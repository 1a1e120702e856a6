#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <bit>
#include <optional>

#include "cuda/simulated.hpp"
#include "mock/queues.hpp"

struct CUctx_st {
  int device = 0;
  bool is_primary = false;
  CUstream_st* default_stream = nullptr;
};
struct CUgraph_st {
  cudaStreamCaptureMode mode{};
  const void* thread = nullptr;  // That began the capture.
  bool is_ruined = false;
  std::vector<std::function<void()>> work{};
};
struct CUstream_st {
  CUctx_st* context = nullptr;
  unsigned long long id = 0;
  copyplan::Stream queue;
  bool is_blocking = false;
  std::unique_ptr<CUgraph_st> capture;
  std::optional<copyplan::Fence> last_fence;  // Once it is destroyed.
};
struct CUevent_st {
  CUctx_st* context = nullptr;
  copyplan::Fence fence;
};

namespace copyplan::simulated {

inline constexpr std::uint64_t kTranslation = std::uint64_t{1} << 60;

struct Allocation {
  enum Kind : std::uint8_t { device, pinned, registered } kind;
  Range addresses;
  int owner = 0;
  std::shared_ptr<void> memory{};  ///< Null for registered memory.
  std::uint64_t id = 0;
  bool is_pool = false;
};

/// The simulated machine. Each call holds `mutex`, and so does the queued work that it runs.
struct State {
  Setup setup;
  std::recursive_mutex mutex;
  std::shared_ptr<detail::Queues> queues = std::make_shared<detail::Queues>(1);
  std::map<std::uint64_t, Allocation> allocations;  // By their ends.
  std::deque<CUctx_st> contexts;
  std::deque<CUstream_st> streams;  // Destroyed ones too.
  std::set<CUstream_st*> capturing;
  std::map<CUevent_st*, std::unique_ptr<CUevent_st>> events;
  std::set<std::pair<int, int>> enabled_peers;
  std::map<std::string, int> calls;
  Launches launches;
  std::vector<std::string> misuses;
  std::int64_t successes_left = -1;
  std::int64_t live_handles = 0;
  std::uint64_t next_allocation_id = 0;
  int process = 0;
  bool has_kernels = true;
  bool has_shut_down = false;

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
  CUctx_st& new_context(int device, bool is_primary);
  CUctx_st& primary_context(int device);
  CUstream_st& new_stream(CUctx_st& context, bool is_blocking);
  CUstream_st& stream(cudaStream_t handle);
  /// A capture that any use of the default stream ruins, or null.
  CUgraph_st* blocking_capture();
  /// If the capture modes forbid this thread such a call, it ruins the captures that object.
  bool allows_unsafe_call();
  void push(cudaStream_t handle, std::function<void()> work);
  void finish(cudaStream_t handle);
  void drain(int device);
};

struct Thread {
  CUctx_st* context = nullptr;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  cudaError_t last_error = cudaSuccess;
};

State& state();
Thread& thread();
int current_device();

/// One call to the runtime. Its result becomes the thread's last error if it is one.
cudaError_t call(const char* name, bool can_fail, const std::function<cudaError_t(State&)>& body);

}  // namespace copyplan::simulated
