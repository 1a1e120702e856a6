#pragma once

#include <atomic>
#include <future>

#include "copyplan/testing/random.hpp"
#include "machine.hpp"

namespace copyplan {

/// Eight threads use three arrays at random, on several streams and under tight budgets. A thread
/// applies each operation to a sequential model while its access is open, which the runtime makes
/// exclusive, so the model sees the operations in the order in which the runtime must run them.
class Stress {
 public:
  struct Counts {
    std::atomic<int> compared = 0;
    std::atomic<int> wrong = 0;
    std::atomic<int> failures = 0;
    std::atomic<int> lost = 0;
  };

  explicit Stress(const examples::Machine& machine) : machine_(machine) {
    for (std::size_t i = 0; i < kArrays; ++i) {
      model_[i] = data_[i] = std::vector<unsigned>(kSize, static_cast<unsigned>(i));
      arrays_.emplace_back(runtime_, data_[i].data(), std::array{kSize},
                           ArrayOptions{.goal = i == 0 ? Goal::time : Goal::bytes});
    }
    pinned_ = Registration(machine.backend(), data_[1].data(), kSize * sizeof(unsigned));
    for (std::uint32_t i = 0; i < 5; ++i) streams_.emplace_back(machine.backend(), gpu(i % 3));
  }
  Stress(const Stress&) = delete;
  Stress& operator=(const Stress&) = delete;
  ~Stress() { arrays_.clear(); }

  void run(std::uint64_t seed, int operations) {
    std::vector<std::future<void>> threads;
    for (std::uint64_t i = 0; i < 8; ++i) {
      threads.push_back(std::async(std::launch::async, [=, this] {
        testing::Random random(8 * seed + i);
        for (int done = 0; done < operations; ++done) attempt([&] { operate(random); });
      }));
    }
    for (std::future<void>& thread : threads) thread.get();
  }

  /// Compares every element that was not reported lost.
  void check_all() {
    attempt([&] { runtime_.synchronize(); });
    for (std::size_t array = 0; array < kArrays; ++array) {
      for (Index i = 0; i < kSize; i += 8) attempt([&] { compare(array, {i, i + 8}); });
    }
  }

  [[nodiscard]] std::uint64_t evictions() const {
    return runtime_.counters()[{gpu(0), host()}].evictions;
  }

  Counts counts;

 private:
  static constexpr std::size_t kArrays = 3;
  static constexpr Index kSize = 4096;

  void attempt(const std::function<void()>& operation) {
    try {
      operation();
    } catch (const Error& error) {
      counts.failures += error.code == ErrorCode::backend_failure;
      counts.lost += error.code == ErrorCode::uninitialized;
      if (error.code == ErrorCode::invalid_argument || error.code == ErrorCode::sole_holder) throw;
    }
  }

  void compare(std::size_t array, Range range) {
    const auto seen = arrays_[array].read(host(), range);
    for (Index i = range.begin; i < range.end; ++i) counts.wrong += seen(i) != model_[array][i];
    ++counts.compared;
  }

  // Writes every third element.
  void scatter(std::size_t array, Range range, unsigned value) {
    std::vector<Range> comb;
    for (Index i = range.begin; i < range.end; i += 3) comb.push_back({i, i + 1});
    const auto own = arrays_[array].overwrite(host(), comb);
    for (const Range tooth : comb) own(tooth.begin) = model_[array][tooth.begin] = value;
  }

  void operate(testing::Random& random) {
    const std::size_t a = random.below(kArrays);
    const std::size_t b = (a + 1) % kArrays;
    const Index begin = random.below(kSize - 200);
    const Range range{begin, begin + random.between(1, 200)};
    const Memory memory = gpu(static_cast<std::uint32_t>(random.below(3)));
    const Stream stream = streams_[random.below(streams_.size())];
    const auto term = static_cast<unsigned>(random());
    const auto model = [&](std::size_t from, std::size_t to) {
      for (Index i = range.begin; i < range.end; ++i) model_[to][i] = 3 * model_[from][i] + term;
    };
    const std::uint64_t choice = random.below(24);
    if (choice < 5) {
      compare(a, range);
    } else if (choice < 8) {
      const auto own = arrays_[a].overwrite(host(), range);
      for (Index i = range.begin; i < range.end; ++i) own(i) = model_[a][i] = term;
    } else if (choice < 13) {
      const auto own = arrays_[a].write(memory, range, stream);
      machine_.launch(stream, range, examples::Scale{own.view(), own.view(), 3, term});
      model(a, a);
    } else if (choice < 18) {
      const auto [in, out] =
          access(stream, arrays_[a].reading(memory, range), arrays_[b].overwriting(memory, range));
      machine_.launch(stream, range, examples::Scale{in.view(), out.view(), 3, term});
      model(a, b);
    } else if (choice < 19) {
      arrays_[a].prefetch(random.percent(30) ? host() : memory,
                          {range, {range.begin / 2, range.begin / 2 + 9}}, stream);
    } else if (choice < 20) {
      arrays_[a].evict(memory);
    } else if (choice < 22) {
      scatter(a, range, term);
    } else if (choice < 23) {
      random.percent(50) ? arrays_[a].flush() : runtime_.synchronize();
    } else {
      Array<unsigned> brief(runtime_, {range.size()});  // Others may be evicting it as it goes.
      static_cast<void>(brief.overwrite(memory, brief.whole(), stream));
      brief.resize({range.size() + 1});
      static_cast<void>(brief.overwrite(memory, brief.whole(), stream));
    }
  }

  const examples::Machine& machine_;
  Runtime runtime_{machine_.backend(),
                   {.budgets = {{gpu(0), 5000}, {gpu(1), 9000}, {gpu(2), 40'000}},
                    .on_lost_results = [](const Error&) {}}};
  std::array<std::vector<unsigned>, kArrays> data_;
  std::array<std::vector<unsigned>, kArrays> model_;
  Registration pinned_;
  std::vector<OwnedStream> streams_;
  std::vector<Array<unsigned>> arrays_;
};

}  // namespace copyplan
