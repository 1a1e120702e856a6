#include "copyplan/backends/host.hpp"

#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "host/system.hpp"
#include "kit/rig.hpp"
#include "kit/views.hpp"
#include "support/conformance.hpp"

namespace copyplan {
namespace {

using testing::Rig;
constexpr Index kMiB = 1 << 20;

TEST_CASE("the host backend conforms, alone and with helpers") {
  for (const unsigned threads : {1U, 3U}) {
    HostBackend backend({.threads = threads});
    check_conformance(backend);
  }
}

TEST_CASE("the host backend copies random views") {
  HostBackend backend({.threads = 2});
  Rig rig(backend, 1);
  const Storage from = rig.add(host(), kMiB);
  const Storage to = rig.add(host(), kMiB);
  for (int round = 0; round < 400; ++round) {
    CAPTURE(round);
    rig.submit(testing::Views(rig.random, round % 20 == 0 ? kMiB : 20'000).between(from, to), {});
    REQUIRE_NOTHROW(rig.compare(to));
  }
}

TEST_CASE("transposes, channels and steps of every element size arrive") {
  HostBackend backend({.threads = 1});
  Rig rig(backend, 1);
  const Storage from = rig.add(host(), kMiB / 4);
  const Storage to = rig.add(host(), kMiB / 4);
  for (const Stride size : {1, 2, 4, 8}) {
    for (const Stride few : {2, 3, 4, 5, 37}) {
      CAPTURE(size);
      CAPTURE(few);
      constexpr Stride kMany = 301;
      const Strided planar(Index(size),
                           {{Index(few), size, kMany * size}, {kMany, few * size, size}});
      const Strided backwards(Index(size), {{kMany, -size, size}});
      for (const Transfer& transfer :
           {Transfer(from, to, 1, 3, planar), Transfer(from, to, 0, 0, planar.reversed()),
            Transfer(from, to, 4000, 0, backwards)}) {
        rig.submit(transfer, {});
        REQUIRE_NOTHROW(rig.compare(to));
      }
    }
  }
}

TEST_CASE("a large copy into pages that were never touched arrives, and touches no others") {
  constexpr Index kBytes = 16 * kMiB;
  HostBackend backend({.threads = 2});
  std::vector<std::byte> from(kBytes - 8192);
  testing::Random(1).fill(from);
  auto* const to = static_cast<std::byte*>(
      mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  madvise(to, kBytes, MADV_NOHUGEPAGE);
  backend.copy({{host(), from.data(), from.size()}, {host(), to + 5, from.size()}});
  CHECK(std::memcmp(to + 5, from.data(), from.size()) == 0);
  CHECK(detail::is_untouched(to + kBytes - 1));
  munmap(to, kBytes);
}

TEST_CASE("the host backend refuses a GPU's memory") {
  HostBackend backend;
  std::array<int, 4> data{};
  const Storage on_host{host(), data.data(), 8};
  const Storage on_gpu{gpu(0), &data[2], 8};
  CHECK_REFUSED(unsupported, "gpu0", backend.allocate(gpu(0), 1));
  CHECK_REFUSED(unsupported, "gpu0", backend.submit({on_host, on_gpu}, {}, Checks::none));
}

TEST_CASE("the thread count follows the affinity") {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(static_cast<std::size_t>(sched_getcpu()), &one);
    REQUIRE(sched_setaffinity(0, sizeof(one), &one) == 0);
    CHECK(HostBackend().threads() == 1);
  }).join();
}

TEST_CASE("the CPU quota is the tightest of a control group and its ancestors") {
  namespace fs = std::filesystem;
  const fs::path root = fs::temp_directory_path() / ("copyplan-groups-" + std::to_string(getpid()));
  const auto write = [&](const fs::path& file, const char* text) {
    fs::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  };
  const auto quota_of = [&](const char* membership) {
    write("membership", membership);
    return detail::cpu_quota(root / "membership", root).value_or(0);
  };
  write("pod/cpu.max", "250000 100000\n");
  write("pod/job/cpu.max", "max 100000\n");
  write("cpu,cpuacct/old/cpu.cfs_quota_us", "200000\n");
  write("cpu,cpuacct/old/cpu.cfs_period_us", "100000\n");
  CHECK(quota_of("0::/pod/job\n") == 3);
  CHECK(quota_of("0::/elsewhere\n") == 0);
  CHECK(quota_of("5:cpuset:/pod\n4:cpu,cpuacct:/old\n") == 2);
  fs::remove_all(root);
}

// Runs `body` in a child process, and returns whether that exits with status 0 in good time.
bool succeeds_in_child(auto body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    body();
  }
  int status = 1;
  waitpid(child, &status, 0);
  return status == 0;
}

bool copies(Backend& backend, Index bytes) {
  const std::vector<char> from(bytes, 7);
  std::vector<char> to(bytes);
  const std::array<int, 2> rows{1, 0};
  backend.copy(Transfer::rows({host(), from.data(), bytes}, {host(), to.data(), bytes}, bytes / 2,
                              {}, rows));
  return from == to;
}

TEST_CASE("a forked child can destroy a backend whose helpers it lacks") {
  auto backend = std::make_unique<HostBackend>(HostOptions{.threads = 3});
  REQUIRE(copies(*backend, kMiB));
  CHECK(succeeds_in_child([&] {
    const bool is_right = copies(*backend, 64);
    backend.reset();
    _exit(is_right ? 0 : 1);
  }));
#if !defined(__SANITIZE_THREAD__) && !defined(__clang__)  // The sanitizer forbids new threads here.
  CHECK(succeeds_in_child([&] { _exit(copies(*backend, kMiB) ? 0 : 1); }));
#endif
}

TEST_CASE("submissions work while the process exits") {
  CHECK(succeeds_in_child([] {
    static HostBackend backend({.threads = 1});
    std::atexit([] { _exit(copies(backend, 64) && copies(backend, 4096) ? 0 : 1); });
    std::exit(copies(backend, 64) ? 2 : 3);
  }));
}

}  // namespace
}  // namespace copyplan
