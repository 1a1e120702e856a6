// The time that the host spends on calls that copy nothing.

#include "runtime/race.hpp"

namespace copyplan::bench {
namespace {

// Early and late in a long history.
void idle_access(Report& report, const Machine& machine) {
  constexpr Index kSize = 1 << 20;
  constexpr int kCalls = 500;
  const Runtime runtime(machine.backend());
  const OwnedStream stream(machine.backend(), gpu(0));
  Array<unsigned> x(runtime, {kSize});
  static_cast<void>(x.overwrite(gpu(0), x.whole(), stream));
  std::mt19937_64 random(1);
  const auto side = [&](auto call) {
    return [=, &random] {
      const double ns = nanoseconds_of([&] {
        for (int i = 0; i < kCalls; ++i) {
          const Index first = random() % (kSize - 64);
          call(Range{first, first + 64});
        }
      });
      must(cudaDeviceSynchronize());
      return ns / kCalls;
    };
  };
  for (const char* age : {"new", "after 200,000"}) {
    const auto [launch, read, write] =
        race(200, side([&](Range) { launch_spin(1, stream); }),
             side([&](Range range) { static_cast<void>(x.read(gpu(0), range, stream)); }),
             side([&](Range range) { static_cast<void>(x.write(gpu(0), range, stream)); }));
    report.add({fmt::format("access with no copy, {}", age), "access", "a launch", launch,
                std::max(read, write)});
  }
}

// Made, used by one kernel and destroyed.
void temporaries(Report& report, const Machine& machine, Index bytes, bool is_busy) {
  constexpr long long kFiveMilliseconds = 10'000'000;
  const std::string name = fmt::format("of {} KiB{}", bytes / 1024, is_busy ? ", GPU busy" : "");
  if (!report.wants("temporary array " + name) && !report.wants("temporary buffer " + name)) return;
  const Runtime runtime(machine.backend());
  const OwnedStream stream(machine.backend(), gpu(0));
  const OwnedStream other(machine.backend(), gpu(0));
  cudaMemPool_t pool = nullptr;
  std::uint64_t keep_all = kNoCap;
  must(cudaDeviceGetDefaultMemPool(&pool, 0));
  must(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all));
  const auto side = [&](auto work) {
    return [=, &other] {
      if (is_busy) launch_spin(kFiveMilliseconds, other);
      const double ns = nanoseconds_of(work);
      must(cudaDeviceSynchronize());
      return ns;
    };
  };
  const auto by_cuda = [&] {
    void* data = nullptr;
    must(cudaMallocAsync(&data, bytes, stream));
    launch_spin(1, stream);
    must(cudaFreeAsync(data, stream));
  };
  const auto by_array = [&] {
    Array<char> array(runtime, {bytes});
    const auto all = array.overwrite(gpu(0), array.whole(), stream);
    launch_spin(1, stream);
  };
  const auto by_buffer = [&] {
    const Buffer<char> buffer(runtime, gpu(0), bytes, stream);
    launch_spin(1, stream);
  };
  const auto [cuda, array, buffer] = race(41, side(by_cuda), side(by_array), side(by_buffer));
  report.add({"temporary array " + name, "temporary", "MallocAsync", cuda, array});
  report.add({"temporary buffer " + name, "temporary", "MallocAsync", cuda, buffer});
}

}  // namespace

void overheads(Report& report, const Machine& machine) {
  if (report.wants("access with no copy")) idle_access(report, machine);
  for (const Index bytes : {Index{4096}, 16 * kMiB}) {
    temporaries(report, machine, bytes, false);
    temporaries(report, machine, bytes, true);
  }
}

}  // namespace copyplan::bench
