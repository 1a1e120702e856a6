// Races the CUDA backend against the best that CUDA offers. docs/performance.md has the method.

#include "copyplan/backends/bind.hpp"
#include "copyplan/planner.hpp"
#include "cuda/baselines.hpp"
#include "report.hpp"

namespace copyplan::bench {
namespace {

struct Route {
  const char* name;
  const char* group;
  Place from;
  Place to;
};
constexpr std::array kRoutes{
    Route{"pinned>dev", "pinned", Place::pinned, Place::device},
    Route{"dev>pinned", "pinned", Place::device, Place::pinned},
    Route{"dev>dev", "device", Place::device, Place::device},
    Route{"pageable>dev", "pageable", Place::pageable, Place::device},
    Route{"dev>pageable", "pageable", Place::device, Place::pageable},
};

struct Method {
  std::string name;
  std::function<void()> run;
  bool is_baseline = true;
  std::vector<double> times{};
};

class Race {
 public:
  explicit Race(Report& report) : report_(report) {}

  void run() {
    report_.say(backend_.device_info(gpu(0)).name);
    for (const Route& route : kRoutes) {
      std::optional<double> ceiling;
      for (const Shape& shape : shapes()) {
        const std::string name = fmt::format("{} {}", route.name, shape.name);
        if (!report_.wants(name)) continue;
        if (!ceiling) ceiling = find_ceiling(route);
        run_case(name, route, shape, *ceiling);
      }
    }
    if (report_.wants("bound schedule")) run_bound_schedule();
    if (report_.wants("both ways")) run_both_ways();
    if (report_.wants("replay")) run_replay();
    if (report_.wants("beside compute")) run_beside_compute();
  }

 private:
  double time(const std::function<void()>& work) {
    return nanoseconds_of([&] {
      work();
      must(cudaStreamSynchronize(stream_));
    });
  }

  double median_time(const std::function<void()>& work, std::size_t repetitions) {
    std::vector<double> times(repetitions);
    for (double& each : times) each = time(work);
    return median(times);
  }

  // In GB/s: the better of the engines and a plain kernel. Pageable memory is held to the link's.
  double find_ceiling(const Route& route) {
    void* const from = arenas_.source(std::min(route.from, Place::pinned)).data;
    void* const to = arenas_.target(std::min(route.to, Place::pinned)).data;
    const double engine =
        median_time([&] { must(cudaMemcpyAsync(to, from, kGiB, cudaMemcpyDefault, stream_)); }, 5);
    const double kernel = median_time([&] { launch_plain_copy(to, from, kGiB, stream_); }, 5);
    report_.say(fmt::format("{}: ceiling {:.1f} GB/s by the engines, {:.1f} by a kernel",
                            route.name, kGiB / engine, kGiB / kernel));
    return kGiB / std::min(engine, kernel);
  }

  // Fresh offsets. Sources and destinations shift apart, so old bytes cannot pass for new ones.
  void draw(const Route& route, const Shape& shape) {
    const auto shifted = [&](const Storage& arena) {
      return Storage{arena.memory,
                     static_cast<std::byte*>(arena.data) + random_.below(kSlack / 4096) * 4096,
                     kGiB};
    };
    work_.list.clear();
    work_.transfers.clear();
    shape.make(random_, shifted(arenas_.source(route.from)), shifted(arenas_.target(route.to)),
               work_);
  }

  void check(const Route& route) {
    const auto offset = [](const std::byte* at, const Storage& arena) {
      return static_cast<std::uint64_t>(at - static_cast<const std::byte*>(arena.data));
    };
    runs_.clear();
    for (const Transfer& transfer : work_.transfers) {
      transfer.for_each_block([&](const Block& block) {
        runs_.push_back({offset(transfer.source(block.from), arenas_.source(route.from)),
                         offset(transfer.target(block.to), arenas_.target(route.to)), block.bytes});
      });
    }
    arenas_.check(route.to, runs_);
  }

  // The methods take turns in a new order each round, the first of which only warms up. A baseline
  // that is far behind another drops out early.
  void race(const Route& route, const Shape& shape, std::vector<Method>& methods) {
    constexpr std::size_t kLeastRounds = 7;
    constexpr std::size_t kMostRounds = 401;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(120);
    std::vector<Method*> running;
    for (Method& method : methods) running.push_back(&method);
    for (std::size_t round = 0; round <= kMostRounds; ++round) {
      if (round > kLeastRounds && std::chrono::steady_clock::now() > deadline) break;
      random_.shuffle(running);
      double best = HUGE_VAL;
      for (Method* method : running) {
        draw(route, shape);
        if (method->is_baseline) baselines_.load(work_);
        if (round == 1) method->times.clear();
        method->times.push_back(time(method->run));
        check(route);
        if (method->is_baseline) best = std::min(best, median(method->times));
      }
      std::erase_if(running, [&](const Method* method) {
        const double fastest = std::ranges::min(method->times);
        return method->is_baseline && fastest > 3 * best && (round > 0 || fastest > 5e7);
      });
    }
  }

  std::vector<Method> methods_for(const Route& route) {
    constexpr std::size_t kMostRowsOneByOne = 8192;  // At 2 µs a row, more could never win.
    baselines_.load(work_);
    const bool is_strided =
        std::ranges::any_of(work_.transfers, [](const Transfer& t) { return t.shape.dims() > 1; });
    const bool one_by_one = !is_strided || baselines_.runs() <= kMostRowsOneByOne;
    std::vector<Method> methods{
        {"ours", [this] { backend_.submit(work_.transfers, stream_, Checks::none); }, false},
        {"checked", [this] { backend_.submit(work_.transfers, stream_); }, false}};
    if (one_by_one) methods.push_back({"loop", [this] { baselines_.loop(); }});
    if (is_strided) methods.push_back({"2D/3D", [this] { baselines_.pitched(); }});
    if (std::max(route.from, route.to) != Place::pageable)
      methods.push_back({"CUB", [this] { baselines_.cub(); }});
#if CUDART_VERSION >= 13000
    if (one_by_one) methods.push_back({"batch", [this] { baselines_.batch(); }});
    if (is_strided) methods.push_back({"3D batch", [this] { baselines_.pitched_batch(); }});
#endif
    return methods;
  }

  void run_case(const std::string& name, const Route& route, const Shape& shape, double ceiling) {
    draw(route, shape);
    std::vector<Method> methods = methods_for(route);
    race(route, shape, methods);
    const Method& best = *std::ranges::min_element(methods.begin() + 2, methods.end(), {},
                                                   [](const Method& m) { return median(m.times); });
    double bytes = 0;
    for (const Transfer& transfer : work_.transfers) bytes += static_cast<double>(transfer.bytes());
    const double ours = median(methods[0].times);
    const char* const group = shape.group == Shape::tuned    ? route.group
                              : shape.group == Shape::single ? "single"
                                                             : "untuned";
    report_.add({name, group, best.name, median(best.times), ours,
                 fmt::format("{:3.0f}% of ceiling, checks {:+.1f} us", 100 * bytes / ours / ceiling,
                             (median(methods[1].times) - ours) / 1e3)});
  }

  // From a planned schedule, binding included.
  void run_bound_schedule() {
    const Route& route = kRoutes[0];
    const copyplan::Shape array({kGiB}, 1);
    Schedule schedule;
    Shape shape = scattered(4096, 4 * kKiB);
    shape.make = [&, make = shape.make](auto& random, auto& from, auto& to, Work& work) {
      make(random, from, to, work);
      std::vector<Range> ranges;
      for (const Block& block : work.list) ranges.push_back({block.to, block.to + block.bytes});
      const std::array replicas{Replica{.memory = host(), .valid = array.whole()},
                                Replica{.memory = gpu(0)}};
      schedule = plan({array, backend_.topology(), replicas}, {1, ranges});
    };
    const auto ours = [&] {
      const Transfer& ends = work_.transfers.front();
      const Storage from{host(), std::bit_cast<void*>(ends.from.data), kGiB};
      submit(backend_, schedule,
             std::array{Placement{from, Layout(array)}, Placement{ends.to, Layout(array)}},
             stream_);
    };
    std::vector<Method> methods{{"ours", ours, false}, {"loop", [this] { baselines_.loop(); }}};
    race(route, shape, methods);
    report_.add({"bound schedule of 4096 x 4 KiB uploads", "other", "loop",
                 median(methods[1].times), median(methods[0].times)});
  }

  void run_both_ways() {
    draw(kRoutes[0], scattered(4096, 32 * kKiB));
    const std::array both{
        work_.transfers.front(),
        Transfer(arenas_.source(Place::device), arenas_.target(Place::pinned), work_.list)};
    const auto in_turn = [&] {
      for (const Transfer& one_way : both) backend_.submit(one_way, stream_, Checks::none);
    };
    report_.add({"both ways, 4096 x 32 KiB each", "other", "in turn", median_time(in_turn, 9),
                 median_time([&] { backend_.submit(both, stream_, Checks::none); }, 9)});
    check(kRoutes[0]);
  }

  void run_replay() {
    for (const Shape& shape : {faces(256), scattered(65536, 64)}) {
      draw(kRoutes[2], shape);
      const std::unique_ptr<Prepared> prepared = backend_.prepare(work_.transfers);
      const double replay = median_time([&] { prepared->submit(stream_); }, 101);
      check(kRoutes[2]);
      report_.add({"replay of dev>dev " + shape.name, "other", "submit",
                   median_time([&] { backend_.submit(work_.transfers, stream_); }, 101), replay});
    }
  }

  // How much longer a kernel that fills the GPU takes while copies run all through it.
  void run_beside_compute() {
    constexpr unsigned kBlocks = 400'000;
    // At equal priority, CUDA would start no block of ours until the other kernel had none left.
    cudaStream_t urgent = nullptr;
    must(cudaStreamCreateWithPriority(&urgent, cudaStreamNonBlocking, -1));
    const Owned<Stream, &Backend::destroy_stream> owner(backend_, urgent);
    const Stream copies = urgent;
    const auto compute = [&] {
      launch_compute(static_cast<float*>(arenas_.target(Place::device).data), kBlocks, stream_);
    };
    const double alone = median_time(compute, 5);
    for (const Route& route : std::span(kRoutes).first(3)) {
      draw(route, scattered(4096, 32 * kKiB));
      const std::unique_ptr<Prepared> prepared = backend_.prepare(work_.transfers);
      const double one_copy = median_time([&] { prepared->submit(stream_); }, 5);
      const int count = static_cast<int>(alone / one_copy) + 1;
      double busy = 0;
      const double both = nanoseconds_of([&] {
        for (int i = 0; i < count; ++i) prepared->submit(copies);
        busy = time(compute);
        backend_.synchronize(copies);
      });
      report_.say(
          fmt::format("beside compute, {}: {:.1f} ms alone, {:.1f} ms beside copies of {:.1f} ms "
                      "at {:.0f} GB/s; {:.1f} ms for both",
                      route.name, alone / 1e6, busy / 1e6, count * one_copy / 1e6,
                      128 * kMiB / one_copy, both / 1e6));
    }
  }

  Report& report_;
  CudaBackend backend_;
  OwnedStream stream_{backend_, gpu(0)};
  Arenas arenas_{backend_};
  Baselines baselines_{backend_, stream_};
  testing::Random random_{1};
  Work work_;
  std::vector<Block> runs_;
};

}  // namespace
}  // namespace copyplan::bench

int main(int argc, char** argv) {
  using namespace copyplan::bench;
  return guarded_main([](Report& report) { Race(report).run(); },
                      "The CUDA backend against CUDA's own copies", argc, argv);
}
