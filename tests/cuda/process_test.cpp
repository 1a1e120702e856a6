// What the backend does to a process's contexts, and how it fares at a fork and at exit.

#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <thread>

#include "cuda/fixture.hpp"
#include "cuda/simulated.hpp"

namespace copyplan {
namespace {

using simulated::current_context;
using simulated::devices_with_primary_context;
using testing::Rig;
constexpr std::uint64_t kMiB = 1 << 20;

// Makes every kind of call, on one GPU's memory and the host's.
void use(CudaBackend& backend, Memory memory) {
  Rig rig(backend, 1);
  const Stream stream = rig.add_stream(memory);
  const std::vector<Block> blocks = spaced(1000, 64);
  const Storage device = rig.add(memory, kMiB);
  for (const auto pinning :
       {Rig::Pinning::allocated, Rig::Pinning::pageable, Rig::Pinning::registered}) {
    const std::array transfers{Transfer(rig.add(host(), kMiB, pinning), device, blocks)};
    backend.prepare(transfers)->submit(stream);
    backend.wait(rig.add_stream(host()), backend.fence(stream));
    rig.submit(transfers, stream);
  }
  const Fill fill{device, 0, {64}, {}, std::as_bytes(std::span("abc"))};
  backend.fill(fill, stream);
  rig.expect(fill);
  CHECK_NOTHROW(rig.check());
}

bool is_refused(const std::function<void()>& call, std::string_view reason) {
  try {
    call();
  } catch (const Error& error) {
    return std::string_view(error.what()).find(reason) != std::string_view::npos;
  }
  return false;
}

// Uses a backend, then forks or lets CUDA shut down, and then tries the backend and destroys it.
// Returns whether calls were refused for the reason given, and the rest went quietly.
bool ends_cleanly(bool is_forked_after_use, std::string_view reason) {
  auto backend = std::make_unique<CudaBackend>(CudaOptions{.threads = 1});
  auto rig = std::make_unique<Rig>(*backend, 1);
  const Transfer transfer(rig->add(host(), kMiB, Rig::Pinning::registered), rig->add(gpu(0), kMiB));
  const Stream stream = rig->add_stream(gpu(0));
  std::unique_ptr<Prepared> prepared = backend->prepare({&transfer, 1});
  prepared->submit(stream);
  Fence fence = backend->fence(stream);
  fence.wait();
  if (is_forked_after_use) {
    if (const pid_t child = fork(); child != 0) {
      int status = 0;
      return waitpid(child, &status, 0) == child && status == 0;
    }
  } else {
    simulated::shut_down();
  }
  const bool answers = fence.ready() && is_refused([&] { backend->copy(transfer); }, reason) &&
                       is_refused([&] { prepared->submit(stream); }, reason);
  fence = {};
  rig.reset();
  backend.reset();
  prepared.reset();
  const bool is_clean = answers && !simulated::was_misused();
  if (is_forked_after_use) _exit(is_clean ? 0 : 1);
  return is_clean;
}

TEST_CASE("the caller's own context stays current, and is the one that is used") {
  const simulated::Machine machine({.devices = 2});
  simulated::enter_new_context(1);
  const void* const own = current_context();
  {
    CudaBackend backend;
    use(backend, gpu(1));
    CHECK(devices_with_primary_context().empty());
    use(backend, gpu(0));
  }
  CHECK(devices_with_primary_context() == std::set{0});
  CHECK(current_context() == own);
}

TEST_CASE("only the devices that are used get a context") {
  const simulated::Machine machine({.devices = 3});
  SUBCASE("by the backend's options") {
    CudaBackend backend({.devices = {2}});
    use(backend, gpu(0));
    CHECK(current_context() == nullptr);
  }
  SUBCASE("by the current device, chosen later, also on a thread that has none") {
    CudaBackend backend;
    cudaSetDevice(2);
    use(backend, gpu(2));
    std::jthread([&] { use(backend, gpu(2)); }).join();
  }
  CHECK(devices_with_primary_context() == std::set{2});
}

TEST_CASE_FIXTURE(OnGpu, "a thread's first call finds pinned memory within a kernel's reach") {
  const std::vector<Block> blocks = spaced(50, 64);
  const std::array transfers{Transfer(rig.add(host(), kMiB), rig.add(gpu(0), kMiB), blocks)};
  std::unique_ptr<Prepared> prepared;
  std::jthread([&] { prepared = backend.prepare(transfers, Checks::none); }).join();
  simulated::take_calls();
  prepared->submit(stream);
  std::jthread([&] { backend.submit(transfers, stream, Checks::none); }).join();
  CHECK(simulated::take_calls()["launch_copy"] == 2);
}

TEST_CASE("memory is freed only after the other devices' work on it") {
  const simulated::Machine machine({.devices = 2, .peers = {{1, 0}}});
  CudaBackend backend;
  Rig rig(backend, 1);
  const Stream stream = rig.add_stream(gpu(1));
  const std::vector<Block> blocks = spaced(50, 64);
  for (const Memory memory : {gpu(0), host()}) {
    const Storage seed = rig.add(host(), kMiB);
    const Storage to = rig.add(gpu(1), kMiB);
    {
      const OwnedStorage from(backend, memory, kMiB);
      backend.copy({seed, from});
      backend.submit({from, to, blocks}, stream);
    }
    rig.expect(std::array{Transfer(seed, to, blocks)});
    CHECK_NOTHROW(rig.check());
  }
}

TEST_CASE_FIXTURE(OnGpu, "memory that cannot be pinned because it is read-only is named so") {
  static constexpr std::array<char, 64> kConstant{1};
  simulated::fail_after(0);
  CHECK_REFUSED(invalid_argument, "read-only", Registration(backend, kConstant.data(), 64));
  const std::vector<char> writable(64);
  simulated::fail_after(0);
  CHECK_REFUSED(backend_failure, "pin 64 bytes", Registration(backend, writable.data(), 64));
}

TEST_CASE_FIXTURE(OnGpu,
                  "without its kernels, as in a static destructor, the backend still works") {
  const std::vector<Block> blocks = spaced(50, 64);
  const std::array transfers{Transfer(rig.add(host(), kMiB), rig.add(gpu(0), kMiB), blocks)};
  const std::unique_ptr<Prepared> prepared = backend.prepare(transfers);
  simulated::withdraw_kernels();
  prepared->submit(stream);
  rig.expect(transfers);
  CHECK_NOTHROW(rig.check());
  use(backend, gpu(0));
}

TEST_CASE("a forked child is refused, and destroys all without a call to CUDA") {
  const simulated::Machine machine;
  CHECK(ends_cleanly(true, "forked"));
}

TEST_CASE("once CUDA has shut down, calls are refused and releases do nothing") {
  const simulated::Machine machine;
  CHECK(ends_cleanly(false, "shut down"));
}

}  // namespace
}  // namespace copyplan
