#include "launch.hpp"

#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "common/fail.hpp"
#include "copyplan/backends/cuda.hpp"
#include "copyplan/backends/host.hpp"

#ifdef COPYPLAN_HAS_CUDA
#include <map>

#include "backends/cuda/driver.hpp"
#endif

// The backends are never destroyed: at exit, another thread may still be copying.

namespace copyplan::python {
namespace {

// A forked child, such as a data loader's worker, lacks its parent's threads.
Backend& host_backend() {
  static std::mutex mutex;
  static Backend* backend = nullptr;
  static pid_t process = 0;
  const std::lock_guard lock(mutex);
  if (process != getpid()) {
    backend = new HostBackend();
    process = getpid();
  }
  return *backend;
}

#ifdef COPYPLAN_HAS_CUDA

Backend& cuda_backend() {
  static Backend* const backend = new CudaBackend();
  return *backend;
}

// Makes a GPU current until the end of the scope. Frameworks use its primary context.
class OnGpu {
 public:
  explicit OnGpu(Memory memory) : visit_(primary_context(static_cast<int>(memory.number))) {}

 private:
  static CUcontext primary_context(int number) {
    thread_local std::map<int, CUcontext> contexts;
    CUcontext& context = contexts[number];
    if (context == nullptr) {
      CUdevice device = 0;
      cuda::check(cuda::driver().get_device(&device, number), "find device ", number);
      cuda::check(cuda::driver().retain_primary_context(&context, device), "use device ", number);
    }
    return context;
  }

  cuda::Visit visit_;
};

#else

Backend& cuda_backend() {
  detail::fail(ErrorCode::unsupported, "a tensor is on a GPU, and copyplan was built without CUDA");
}

struct OnGpu {
  explicit OnGpu(Memory /*memory*/) { cuda_backend(); }
};

#endif

}  // namespace

int gpu_count() {
#ifdef COPYPLAN_HAS_CUDA
  return CudaBackend::device_count();
#else
  return 0;
#endif
}

void Launch::add(const Tensor& tensor) {
  owners_.push_back(tensor.owner);
  if (!tensor.memory.is_gpu) return;
  has_unknown_stream_ |= !tensor.stream;
  const Queue queue{tensor.memory, tensor.stream.value_or(Stream{})};
  if (std::ranges::find(queues_, queue) == queues_.end()) queues_.push_back(queue);
}

Backend& Launch::backend() const { return queues_.empty() ? host_backend() : cuda_backend(); }

void Launch::prepare(const std::function<void()>& work) const {
  const nb::gil_scoped_release unlocked;
  std::optional<OnGpu> on_gpu;
  if (!queues_.empty()) on_gpu.emplace(queues_.front().memory);
  work();
}

// Returns the fence of work that is still under way.
std::optional<Fence> Launch::enqueue(bool waits, const std::function<void(Stream)>& submit) const {
  const nb::gil_scoped_release unlocked;
  if (queues_.empty()) {
    submit({});
    return std::nullopt;
  }
  const Stream stream = queues_.front().stream;
  const OnGpu on_gpu(queues_.front().memory);
  Backend& cuda = cuda_backend();
  const bool is_capturing = cuda.is_capturing(stream);
  if (waits && is_capturing) {
    detail::fail(ErrorCode::unsupported,
                 "a copy that waits cannot be captured in a graph; pass non_blocking=True");
  }

  const std::span others(queues_.data() + 1, queues_.size() - 1);
  const auto fence_on = [&](const Queue& queue) {
    const OnGpu there(queue.memory);
    return cuda.fence_since(queue.stream, 0);
  };
  for (const Queue& other : others) cuda.wait(stream, fence_on(other));
  submit(stream);
  if (waits) {
    cuda.synchronize(stream);
    return std::nullopt;
  }
  for (const Queue& other : others) {
    const Fence done = fence_on(queues_.front());
    const OnGpu there(other.memory);
    cuda.wait(other.stream, done);
  }
  if (is_capturing) return std::nullopt;  // The graph's owner keeps its tensors.
  return cuda.fence(stream);
}

std::shared_ptr<Flight> Launch::run(bool waits, const std::function<void(Stream)>& submit,
                                    std::shared_ptr<void> needed) && {
  Flight::report_failure();
  std::optional<Fence> fence = enqueue(waits || has_unknown_stream_, submit);
  if (!fence) return std::make_shared<Flight>();
  if (needed) owners_.push_back(std::move(needed));
  return Flight::start(*std::move(fence), std::move(owners_));
}

}  // namespace copyplan::python
