#include <cmath>

#include "copyplan/backends/bind.hpp"
#include "copyplan/planner.hpp"
#include "cuda/baselines.hpp"
#include "cuda/by_hand.hpp"

namespace copyplan::bench {
namespace {

struct Method {
  enum Kind : std::uint8_t { ours, cuda, hand };

  std::string name;
  Kind kind;
  std::function<void()> run;
  std::vector<double> times{};

  [[nodiscard]] double time() const { return median(times); }
};

// The fastest baseline of CUDA's own or, with `hand`, of all.
const Method& best_of(const std::vector<Method>& methods, Method::Kind up_to) {
  return *std::ranges::min_element(methods, {}, [&](const Method& method) {
    return method.kind == Method::ours || method.kind > up_to ? HUGE_VAL : method.time();
  });
}

class Race {
 public:
  Race(Track& track, Report& report) : track_(track), report_(report) {}

  void run() {
    for (const Route& route : kRoutes) {
      for (const Shape& shape : shapes()) {
        const std::string name = fmt::format("{} {}", route.name, shape.name);
        if (report_.wants(name)) run_case(name, route, shape);
      }
    }
    if (report_.wants("bound schedule")) run_bound_schedule();
    if (report_.wants("both ways")) run_both_ways();
    if (report_.wants("replay")) run_replay();
  }

 private:
  void draw(const Route& route, const Shape& shape) {
    work_.clear();
    shape.make(track_.random, track_.shifted(track_.arenas.source(route.from)),
               track_.shifted(track_.arenas.target(route.to)), work_);
  }

  // The methods take turns in a new order each round, the first of which only warms up. A baseline
  // that is far behind another of its kind drops out early.
  void race(const Route& route, const Shape& shape, std::vector<Method>& methods) {
    constexpr std::size_t kLeastRounds = 7;
    constexpr std::size_t kMostRounds = 401;
    constexpr double kSlowNs = 3e7;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(80);
    std::vector<Method*> running;
    for (Method& method : methods) running.push_back(&method);
    for (std::size_t round = 0; round <= kMostRounds; ++round) {
      if (round > kLeastRounds && std::chrono::steady_clock::now() > deadline) break;
      track_.random.shuffle(running);
      for (Method* method : running) {
        draw(route, shape);
        if (method->kind == Method::cuda) baselines_.load(work_);
        if (method->kind == Method::hand) by_hand_.load(work_);
        if (round == 1) method->times.clear();
        method->times.push_back(track_.time(method->run));
        track_.check(route, work_.transfers);
      }
      std::erase_if(running, [&](const Method* method) {
        if (method->kind == Method::ours) return false;
        const double fastest = std::ranges::min(method->times);
        const bool is_behind = fastest > 3 * best_of(methods, method->kind).time();
        return fastest > kSlowNs ? is_behind || round >= 2 : is_behind && round > 0;
      });
    }
  }

  // From what a caller has: pairs of block numbers, or else the blocks and shapes themselves.
  void submit_blocks() {
    const std::vector<Block> blocks = blocks_of(work_.pairs, work_.block_bytes);
    arguments_ = work_.transfers;
    if (!blocks.empty()) {
      for (Transfer& transfer : arguments_) transfer.blocks = blocks;
    }
    track_.backend.submit(arguments_, track_.stream);
  }

  void submit_indexed() {
    arguments_.clear();
    for (const Transfer& transfer : work_.transfers) {
      arguments_.push_back(Transfer::rows(transfer.from, transfer.to, work_.block_bytes,
                                          work_.sources, work_.targets));
    }
    track_.backend.submit(arguments_, track_.stream);
  }

  std::vector<Method> methods_for(const Route& route) {
    constexpr std::size_t kMostRowsOneByOne = 8192;  // At 2 µs a row, more could never win.
    baselines_.load(work_);
    const bool is_strided =
        std::ranges::any_of(work_.transfers, [](const Transfer& t) { return t.shape.dims() > 1; });
    const bool is_pageable = std::max(route.from, route.to) == Place::pageable;
    const bool one_by_one = baselines_.runs() <= kMostRowsOneByOne || (is_pageable && !is_strided);
    std::vector<Method> methods{{"ours", Method::ours, [this] { submit_blocks(); }}};
    const auto add = [&](const char* name, Method::Kind kind, std::function<void()> run) {
      methods.push_back({name, kind, std::move(run)});
    };
    if (!work_.pairs.empty()) add("indexed", Method::ours, [this] { submit_indexed(); });
    if (one_by_one) add("loop", Method::cuda, [this] { baselines_.loop(); });
    if (is_strided) add("2D/3D", Method::cuda, [this] { baselines_.pitched(); });
    if (!is_pageable) add("CUB", Method::cuda, [this] { baselines_.cub(); });
#if CUDART_VERSION >= 13000
    if (one_by_one || !is_strided) add("batch", Method::cuda, [this] { baselines_.batch(); });
    if (is_strided) add("3D batch", Method::cuda, [this] { baselines_.pitched_batch(); });
#endif
    if (is_pageable) {
      add("staged", Method::hand, [this, route] { by_hand_.staged(route.to == Place::device); });
    } else {
      add("kernel", Method::hand, [this] { by_hand_.direct(ByHand::Table::pinned); });
      add("up+kernel", Method::hand, [this] { by_hand_.direct(ByHand::Table::uploaded); });
    }
    return methods;
  }

  void run_case(const std::string& name, const Route& route, const Shape& shape) {
    draw(route, shape);
    std::vector<Method> methods = methods_for(route);
    race(route, shape, methods);
    double bytes = 0;
    for (const Transfer& transfer : work_.transfers) bytes += static_cast<double>(transfer.bytes());
    const auto add = [&](const char* kind, const Method& ours, const Method& baseline) {
      report_.add({name, fmt::format("{} {}", route.group, kind), baseline.name, baseline.time(),
                   ours.time(), fmt::format("{:.1f} GB/s", bytes / ours.time())});
    };
    const Method& best = best_of(methods, Method::hand);
    add("CUDA", methods[0], best_of(methods, Method::cuda));
    add("hand", methods[0], best);
    if (!work_.pairs.empty()) add("rows", methods[1], best);
  }

  // From a planned schedule, binding included.
  void run_bound_schedule() {
    const copyplan::Shape array({kGiB}, 1);
    Schedule schedule;
    Shape shape = scattered(4096, 4 * kKiB);
    shape.make = [&, make = shape.make](auto& random, auto& from, auto& to, Work& work) {
      make(random, from, to, work);
      std::vector<Range> ranges;
      for (Block& block : work.list) {
        block.from = block.to;
        ranges.push_back({block.to, block.to + block.bytes});
      }
      work.sources = work.targets;
      const std::array replicas{Replica{.memory = host(), .valid = array.whole()},
                                Replica{.memory = gpu(0)}};
      schedule = plan({array, track_.backend.topology(), replicas}, {1, ranges});
    };
    const auto ours = [&] {
      const Transfer& ends = work_.transfers.front();
      const Storage from{host(), std::bit_cast<void*>(ends.from.data), kGiB};
      submit(track_.backend, schedule,
             std::array{Placement{from, Layout(array)}, Placement{ends.to, Layout(array)}},
             track_.stream);
    };
    std::vector<Method> methods{
        {"ours", Method::ours, ours},
        {"up+kernel", Method::hand, [this] { by_hand_.direct(ByHand::Table::uploaded); }}};
    race(kRoutes[0], shape, methods);
    report_.add({"bound schedule of 4096 x 4 KiB uploads", "other", methods[1].name,
                 methods[1].time(), methods[0].time()});
  }

  void run_both_ways() {
    draw(kRoutes[0], scattered(4096, 32 * kKiB));
    const Arenas& arenas = track_.arenas;
    const std::array both{
        work_.transfers.front(),
        Transfer(arenas.source(Place::device), arenas.target(Place::pinned), work_.list)};
    const auto in_turn = [&] {
      for (const Transfer& one_way : both) track_.backend.submit(one_way, track_.stream);
    };
    const auto at_once = [&] { track_.backend.submit(both, track_.stream); };
    report_.add({"both ways, 4096 x 32 KiB each", "other", "in turn",
                 track_.median_time(in_turn, 9), track_.median_time(at_once, 9)});
    track_.check(kRoutes[0], work_.transfers);
  }

  void run_replay() {
    for (const Shape& shape : {faces(256), scattered(65536, 64)}) {
      draw(kRoutes[2], shape);
      const std::unique_ptr<Prepared> prepared = track_.backend.prepare(work_.transfers);
      const double replay = track_.median_time([&] { prepared->submit(track_.stream); }, 101);
      track_.check(kRoutes[2], work_.transfers);
      report_.add({"replay of dev>dev " + shape.name, "other", "submit",
                   track_.median_time([&] { submit_blocks(); }, 101), replay});
    }
  }

  Track& track_;
  Report& report_;
  Baselines baselines_{track_.backend, track_.stream};
  ByHand by_hand_{track_};
  Work work_;
  std::vector<Transfer> arguments_;
};

}  // namespace

void race_lists(Track& track, Report& report) { Race(track, report).run(); }

}  // namespace copyplan::bench
