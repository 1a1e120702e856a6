// Uses a real GPU before `main`, after it, and around a fork. A crash or a hang is a failure too.

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <numeric>
#include <optional>

#include "copyplan/backends/cuda.hpp"

namespace copyplan {
namespace {

constexpr std::uint64_t kWords = 1 << 18;
constexpr std::uint64_t kBytes = 4 * kWords;

void expect(bool is_right, const char* when) {
  if (is_right) return;
  std::cout << "wrong " << when << '\n' << std::flush;
  _exit(1);
}

class User {
 public:
  User() {
    for (std::uint64_t at = 0; at < kBytes; at += 1024) shuffle_.push_back({at, at ^ 4096, 1024});
  }

  /// Sends pageable words to the GPU, shuffles them there and back, and compares.
  bool makes_round_trip() {
    std::vector<std::uint32_t> sent(kWords);
    std::vector<std::uint32_t> back(kWords);
    std::iota(sent.begin(), sent.end(), 1);
    const OwnedStorage shuffled(backend_, gpu(0), kBytes);
    backend_.submit({{host(), sent.data(), kBytes}, device_}, stream_);
    backend_.submit({device_, shuffled, shuffle_}, stream_);
    backend_.submit({shuffled, {host(), back.data(), kBytes}, shuffle_}, stream_);
    backend_.fence(stream_).wait();
    return back == sent;
  }

 private:
  CudaBackend backend_{{.devices = {0}}};
  OwnedStream stream_{backend_, gpu(0)};
  OwnedStorage device_{backend_, gpu(0), kBytes};
  std::vector<Block> shuffle_;
};

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): they are what is tested.
std::optional<User> outlives_cuda;  // It is made before CUDA starts, so it is destroyed after.

struct Global {
  Global() {
    if (CudaBackend::device_count() == 0) return;
    expect(user.emplace().makes_round_trip(), "in a static constructor");
  }
  Global(const Global&) = delete;
  Global& operator=(const Global&) = delete;
  ~Global() {
    if (user && getpid() == process) expect(user->makes_round_trip(), "in a static destructor");
  }

  pid_t process = getpid();
  std::optional<User> user;
} global;
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

int run() {
  constexpr int kSkipped = 77;
  if (!global.user) {
    std::cout << "skipped: this machine has no NVIDIA GPU with a driver\n";
    return kSkipped;
  }
  expect(global.user->makes_round_trip() && outlives_cuda.emplace().makes_round_trip(), "in main");
  const pid_t child = fork();
  if (child == 0) return 0;
  int status = 0;
  expect(waitpid(child, &status, 0) == child && status == 0, "at a child's exit");
  return std::atexit([] { expect(global.user->makes_round_trip(), "in atexit"); });
}

}  // namespace
}  // namespace copyplan

int main() { return copyplan::run(); }
