// The simulated runtime's kernels. Each of their accesses is checked.

#include "cuda/kernels/launch.hpp"
#include "cuda/simulated_state.hpp"
#include "kit/kernels_on_host.hpp"

namespace copyplan::simulated {
namespace {

// What the kernel that is running has been found to reach, as it addresses that. The state's mutex
// guards it.
struct Reach {
  int device = 0;
  std::array<Range, 6> known{};
  std::size_t next = 0;
} reach;

[[noreturn]] void misuse(const char* what) {
  state().misuses.emplace_back(what);
  throw std::runtime_error(what);
}

cudaError_t queue_kernel(const char* name, const cuda::Launch& given, unsigned blocks,
                         cudaStream_t stream,
                         const std::function<void(const cuda::Launch&)>& body) {
  const auto launch = std::make_shared<cuda::Launch>(given);
  return call(name, true, [&](State& s) {
    if (!s.has_kernels) return cudaErrorInvalidDeviceFunction;
    if (s.stream(stream).context != thread().context || blocks == 0) {
      return cudaErrorInvalidResourceHandle;
    }
    s.launches.streams.insert(stream);
    s.launches.most_blocks = std::max(s.launches.most_blocks, blocks);
    s.push(stream, [launch, body, device = current_device()] {
      const auto jobs = std::bit_cast<Index>(&launch->parameters.jobs[0]);
      reach = {device, {Range{jobs, jobs + launch->used_bytes}}};
      body(*launch);
    });
    return cudaSuccess;
  });
}

}  // namespace
}  // namespace copyplan::simulated

namespace copyplan::cuda {

using namespace simulated;

void* word_on_host(Address address, std::size_t bytes) {
  if ((address & (bytes - 1)) != 0) misuse("a kernel used a misaligned address");
  const Address on_host = address % kTranslation;
  for (const Range& known : reach.known) {
    if (known.begin <= address && address + bytes <= known.end)
      return std::bit_cast<void*>(on_host);
  }
  const Allocation* const found = state().find(on_host);
  if (found == nullptr || on_host + bytes > found->addresses.end ||
      state().mapped(*found, on_host, reach.device) != address) {
    misuse("a kernel used an address that its device cannot reach");
  }
  reach.next = reach.next % (reach.known.size() - 1) + 1;  // The first is the launch's own.
  const Address shift = address - on_host;
  reach.known[reach.next] = {found->addresses.begin + shift, found->addresses.end + shift};
  return std::bit_cast<void*>(on_host);
}

bool has_kernels() { return state().has_kernels; }

cudaError_t load_kernels() {
  return call("load_kernels", true, [](State&) { return cudaSuccess; });
}

cudaError_t launch_copy(const Launch& launch, unsigned blocks, unsigned threads,
                        cudaStream_t stream) {
  return queue_kernel("launch_copy", launch, blocks, stream, [=](const Launch& queued) {
    testing::run_copy_kernel(queued, blocks * threads / kWarp);
  });
}

cudaError_t launch_permute(const Launch& launch, unsigned blocks, cudaStream_t stream) {
  return queue_kernel("launch_permute", launch, blocks, stream, testing::run_permute_kernel);
}

cudaError_t launch_claim(const Launch& launch, cudaStream_t stream) {
  return queue_kernel("launch_claim", launch, 1, stream, testing::run_claim_kernel);
}

}  // namespace copyplan::cuda
