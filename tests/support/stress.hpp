#pragma once

#include <atomic>
#include <future>

#include "copyplan/testing/random.hpp"
#include "machine.hpp"

namespace copyplan {

/// Eight threads use four periodic arrays at random, on several streams and under tight budgets. A
/// thread applies each operation to a sequential model while its access is open, which the runtime
/// makes exclusive, so the model sees the operations in the order in which the runtime must run
/// them.
class Stress {
 public:
  struct Counts {
    std::atomic<int> compared = 0;
    std::atomic<int> wrong = 0;
    std::atomic<int> failures = 0;
    std::atomic<int> lost = 0;
  };

  /// `backend` is the machine's, or passes its work on to that.
  Stress(const examples::Machine& machine, Backend& backend)
      : machine_(machine),
        runtime_(backend, {.budgets = {{gpu(0), 5000}, {gpu(1), 9000}, {gpu(2), 40'000}},
                           .on_lost_results = [](const Error&) {}}),
        pinned_(machine.backend(), host(), kSize * sizeof(unsigned)),
        on_gpu_(machine.backend(), gpu(2), kSize * sizeof(unsigned)) {
    const auto add = [&](void* data, ArrayOptions options) {
      options.periodic = {true};
      arrays_.emplace_back(runtime_, static_cast<unsigned*>(data), std::array{kSize}, options);
    };
    add(pageable_.data(), {.goal = Goal::time, .strides = {2 * sizeof(unsigned)}});
    add(pinned_.get().data, {});
    add(on_gpu_.get().data, {.memory = gpu(2)});
    arrays_.emplace_back(runtime_, std::array{kSize}, ArrayOptions{.periodic = {true}});
    for (std::size_t array = 0; array < kArrays; ++array) {
      model_[array].resize(kSize);
      set(array, {0, kSize}, static_cast<unsigned>(array));
    }
    runtime_.synchronize();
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
  static constexpr std::size_t kArrays = 4;
  static constexpr Index kSize = 4096;

  // What one operation works on: `to = 3 * from + term`, if it has a kernel.
  struct Step {
    std::size_t from;
    std::size_t to;
    Range range;
    Memory memory;
    Stream stream;
    unsigned term;
  };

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

  void set(std::size_t array, Range range, unsigned value) {
    const auto own = arrays_[array].overwrite(host(), range);
    for (Index i = range.begin; i < range.end; ++i) {
      model_[array][i] = value + static_cast<unsigned>(i);
      own(i) = model_[array][i];
    }
  }

  static std::vector<Range> every_third(Range range) {
    std::vector<Range> comb;
    for (Index i = range.begin; i < range.end; i += 3) comb.push_back({i, i + 1});
    return comb;
  }

  void set_scattered(const Step& step) {
    const std::vector<Range> comb = every_third(step.range);
    const auto own = arrays_[step.to].overwrite(host(), comb);
    for (const Range tooth : comb) {
      own(tooth.begin) = step.term;
      model_[step.to][tooth.begin] = step.term;
    }
  }

  // Each element comes from `shift` places before it, around the array if need be.
  void launch(const Step& step, View<const unsigned> from, View<unsigned> to, Index shift = 0) {
    from.origin -= shift * from.strides[0];
    machine_.launch(step.stream, step.range, examples::Scale{from, to, 3, step.term});
    for (Index i = step.range.begin; i < step.range.end; ++i)
      model_[step.to][i] = 3 * model_[step.from][(i + kSize - shift) % kSize] + step.term;
  }

  void change_in_place(Step step, bool as_two_accesses) {
    step.from = step.to;
    Array<unsigned>& array = arrays_[step.to];
    if (!as_two_accesses) {
      const auto own = array.write(step.memory, step.range, step.stream);
      return launch(step, own.view(), own.view());
    }
    const auto [in, out] = access(step.stream, array.reading(step.memory, Halo(step.range, 2)),
                                  array.overwriting(step.memory, step.range));
    launch(step, in.view(), out.view());
  }

  void derive(const Step& step, Index shift) {
    const auto [in, out] =
        access(step.stream, arrays_[step.from].reading(step.memory, Halo(step.range, shift)),
               arrays_[step.to].overwriting(step.memory, step.range));
    launch(step, in.view(), out.view(), shift);
  }

  void change_packed(const Step& step, bool abandons) {
    std::vector<Range> comb = every_third(step.range);
    std::ranges::reverse(comb);
    Array<unsigned>& array = arrays_[step.to];
    auto own = abandons ? array.overwrite(step.memory, Packed(comb), step.stream)
                        : array.write(step.memory, Packed(comb), step.stream);
    machine_.launch(step.stream, {0, comb.size()},
                    examples::Scale{own.view(), own.view(), 3, step.term});
    if (abandons) return own.abandon();
    for (const Range tooth : comb)
      model_[step.to][tooth.begin] = 3 * model_[step.to][tooth.begin] + step.term;
  }

  // Others may be evicting the array as it goes, and take the memory of both afterwards.
  void use_temporaries(const Step& step) {
    const auto size = static_cast<std::int64_t>(step.range.size());
    Array<unsigned> brief(runtime_, {step.range.size()});
    brief.overwrite(step.memory, brief.whole(), step.stream).abandon();
    static_cast<void>(brief.overwrite(step.memory, brief.whole(), step.stream));
    brief.resize({step.range.size() + 1});
    static_cast<void>(brief.overwrite(step.memory, brief.whole(), step.stream));
    Buffer<unsigned> buffer(runtime_, step.memory, step.range.size(), step.stream);
    buffer.fill(step.term, {}, step.stream);
    buffer.copy_from(buffer, {0, size - 1}, {1, size}, step.stream);
  }

  void operate(testing::Random& random) {
    const std::size_t from = random.below(kArrays);
    const Index begin = random.percent(10) ? random.below(8) : random.below(kSize - 200);
    const Step step{from,
                    (from + 1) % kArrays,
                    {begin, begin + random.between(1, 200)},
                    gpu(static_cast<std::uint32_t>(random.below(3))),
                    streams_[random.below(streams_.size())],
                    static_cast<unsigned>(random())};
    Array<unsigned>& array = arrays_[from];
    const std::uint64_t choice = random.below(28);
    if (choice < 5) return compare(from, step.range);
    if (choice < 8) return set(from, step.range, step.term);
    if (choice < 13) return change_in_place(step, random.percent(30));
    if (choice < 18) return derive(step, random.pick<Index>({0, 1, 20}));
    if (choice < 21) return change_packed(step, random.percent(20));
    if (choice < 23) return set_scattered(step);
    if (choice < 24) return array.evict(step.memory);
    if (choice < 25) return use_temporaries(step);
    if (choice < 26) return random.percent(70) ? array.flush() : runtime_.synchronize();
    if (choice < 27 && random.percent(20)) return runtime_.trim();
    array.prefetch(random.percent(30) ? host() : step.memory,
                   {step.range, {begin / 2, begin / 2 + 9}}, step.stream);
  }

  const examples::Machine& machine_;
  Runtime runtime_;
  std::vector<unsigned> pageable_ = std::vector<unsigned>(2 * kSize);
  OwnedStorage pinned_;
  OwnedStorage on_gpu_;
  std::array<std::vector<unsigned>, kArrays> model_;
  std::vector<OwnedStream> streams_;
  std::vector<Array<unsigned>> arrays_;
};

}  // namespace copyplan
