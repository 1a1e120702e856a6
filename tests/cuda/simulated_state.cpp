// The simulated machine, and what tests can do to it.

#include "cuda/simulated_state.hpp"

#include <doctest/doctest.h>
#include <unistd.h>

#include <algorithm>

namespace copyplan::simulated {
namespace {

std::unique_ptr<State>& machine() {
  static std::unique_ptr<State> instance;
  return instance;
}

// These calls of the runtime do without a context. Any other makes one current.
bool needs_context(std::string_view name) {
  constexpr std::array<std::string_view, 7> kFree{
      "cudaGetDeviceCount",      "cudaGetDevice",           "cudaSetDevice",
      "cudaDeviceGetAttribute",  "cudaGetDeviceProperties", "cudaDeviceCanAccessPeer",
      "cudaPointerGetAttributes"};
  return std::ranges::count(kFree, name) == 0;
}

// What CUDA calls "potentially unsafe" during a capture.
bool is_unsafe(std::string_view name) {
  constexpr std::array<std::string_view, 11> kUnsafe{"cudaMalloc",       "cudaFree",
                                                     "cudaHostAlloc",    "cudaFreeHost",
                                                     "cudaHostRegister", "cudaHostUnregister",
                                                     "cudaEventQuery",   "cudaEventSynchronize",
                                                     "cudaStreamQuery",  "cudaStreamSynchronize",
                                                     "load_kernels"};
  return std::ranges::count(kUnsafe, name) > 0;
}

cudaError_t run(State& s, const char* name, bool can_fail,
                const std::function<cudaError_t(State&)>& body) {
  if (s.setup.devices == 0) return cudaErrorInsufficientDriver;
  if (s.has_shut_down) return cudaErrorCudartUnloading;
  if (needs_context(name) && thread().context == nullptr) thread().context = &s.primary_context(0);
  if (is_unsafe(name) && !s.allows_unsafe_call()) return cudaErrorStreamCaptureUnsupported;
  return can_fail && s.successes_left-- == 0 ? cudaErrorUnknown : body(s);
}

}  // namespace

State& state() { return *machine(); }

Thread& thread() {
  thread_local Thread own;
  return own;
}

int current_device() { return thread().context != nullptr ? thread().context->device : 0; }

cudaError_t call(const char* name, bool can_fail, const std::function<cudaError_t(State&)>& body) {
  State& s = state();
  const std::lock_guard lock(s.mutex);
  ++s.calls[name];
  if (s.process != getpid()) s.misuses.emplace_back("called CUDA in a forked child");
  const cudaError_t status = run(s, name, can_fail, body);
  if (status != cudaSuccess && status != cudaErrorNotReady) thread().last_error = status;
  return status;
}

std::optional<std::uint64_t> State::mapped(const Allocation& allocation, std::uint64_t address,
                                           int device) const {
  if (allocation.kind == Allocation::registered) {
    if (setup.registered == Setup::Registered::unreachable) return std::nullopt;
    return address + (setup.registered == Setup::Registered::translated ? kTranslation : 0);
  }
  const bool is_peer = !allocation.is_pool && enabled_peers.contains({device, allocation.owner});
  const bool reaches =
      allocation.kind == Allocation::pinned || allocation.owner == device || is_peer;
  return reaches ? std::optional(address) : std::nullopt;
}

CUctx_st& State::new_context(int device, bool is_primary) {
  CUctx_st& context = contexts.emplace_back(CUctx_st{device, is_primary, nullptr});
  context.default_stream = &new_stream(context, true);
  return context;
}

CUctx_st& State::primary_context(int device) {
  for (CUctx_st& context : contexts) {
    if (context.is_primary && context.device == device) return context;
  }
  return new_context(device, true);
}

CUstream_st& State::new_stream(CUctx_st& context, bool is_blocking) {
  return streams.emplace_back(
      CUstream_st{&context, streams.size(), queues->open(), is_blocking, nullptr, std::nullopt});
}

CUstream_st& State::stream(cudaStream_t handle) {
  if (handle == nullptr) return *thread().context->default_stream;
  if (handle->last_fence) misuses.emplace_back("used a stream that was destroyed");
  return *handle;
}

CUgraph_st* State::blocking_capture() {
  for (CUstream_st* captured : capturing) {
    if (captured->is_blocking && captured->context == thread().context) {
      return captured->capture.get();
    }
  }
  return nullptr;
}

bool State::allows_unsafe_call() {
  const CUstreamCaptureMode mode = thread().capture_mode;
  bool is_allowed = true;
  for (CUstream_st* captured : capturing) {
    CUgraph_st& graph = *captured->capture;
    const bool is_own = graph.thread == &thread();
    const bool objects =
        is_own
            ? mode != CU_STREAM_CAPTURE_MODE_RELAXED && graph.mode != cudaStreamCaptureModeRelaxed
            : mode == CU_STREAM_CAPTURE_MODE_GLOBAL && graph.mode == cudaStreamCaptureModeGlobal;
    graph.is_ruined |= objects;
    is_allowed &= !objects;
  }
  return is_allowed;
}

void State::push(cudaStream_t handle, std::function<void()> work) {
  if (handle == nullptr && blocking_capture() != nullptr) blocking_capture()->is_ruined = true;
  CUstream_st& target = stream(handle);
  target.capture ? target.capture->work.push_back(std::move(work))
                 : queues->push(target.queue, std::move(work));
}

void State::finish(cudaStream_t handle) {
  if (stream(handle).capture) misuses.emplace_back("waited for a stream that is being captured");
  queues->mark(stream(handle).queue).wait();
}

void State::drain(int device) {
  for (const CUstream_st& each : streams) {
    if (each.context->device != device) continue;
    (each.last_fence ? *each.last_fence : queues->mark(each.queue)).wait();
  }
}

Machine::Machine(const Setup& setup) {
  machine() = std::make_unique<State>();
  state().setup = setup;
  state().process = getpid();
  thread() = {};
}

Machine::~Machine() {
  state().queues->drain();
  for (const std::string& misuse : state().misuses) FAIL_CHECK(misuse);
  if (state().has_shut_down) return;  // CUDA has taken all that was left.
  CHECK(state().allocations.empty());
  CHECK(state().live_handles == 0);
}

std::map<std::string, int> take_calls() { return std::exchange(state().calls, {}); }
Launches take_launches() { return std::exchange(state().launches, {}); }
bool fail_after(std::int64_t successes) {
  return std::exchange(state().successes_left, successes) >= 0;
}
void mark_as_pool(const void* data) {
  state().allocations.at(state().find(data)->addresses.end).is_pool = true;
}

const void* current_context() { return thread().context; }
void enter_new_context(int device) { thread().context = &state().new_context(device, false); }
std::set<int> devices_with_primary_context() {
  std::set<int> devices;
  for (const CUctx_st& context : state().contexts) {
    if (context.is_primary) devices.insert(context.device);
  }
  return devices;
}

void withdraw_kernels() { state().has_kernels = false; }
void shut_down() { state().has_shut_down = true; }
bool was_misused() { return !state().misuses.empty(); }

}  // namespace copyplan::simulated
