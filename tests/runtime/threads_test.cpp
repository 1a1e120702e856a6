// What other threads can do while one is blocked in the backend.

#include <future>

#include "runtime/fixture.hpp"

namespace copyplan {
namespace {

using namespace std::chrono_literals;
constexpr auto kWatchdog = 30s;  // Passes only if the test would otherwise hang.

/// The mock, with a pause in each call that blocks on a GPU.
class Pausing final : public Backend {
 public:
  enum class At : std::uint8_t { wait, submit, deallocate };

  MockBackend mock;
  /// Only the thread that made the backend pauses.
  std::function<void(At)> pause;

  [[nodiscard]] Topology topology() const override { return mock.topology(); }
  Storage allocate(Memory memory, std::uint64_t bytes) override {
    return mock.allocate(memory, bytes);
  }
  void deallocate(const Storage& storage) noexcept override {
    reach(At::deallocate);
    mock.deallocate(storage);
  }
  Stream create_stream(Memory memory) override { return mock.create_stream(memory); }
  void destroy_stream(Stream stream) noexcept override { mock.destroy_stream(stream); }
  Fence fence(Stream stream) override {
    return Fence(std::make_shared<Signal>(*this, mock.fence(stream)));
  }
  void wait(Stream stream, const Fence& fence) override {
    if (fence.signal() != nullptr) mock.wait(stream, static_cast<Signal*>(fence.signal())->inner);
  }

 private:
  struct Signal final : Fence::Signal {
    Signal(Pausing& backend, Fence fence) : owner(backend), inner(std::move(fence)) {}
    bool ready() override { return is_awaited && inner.ready(); }
    void wait() override {
      if (!is_awaited.exchange(true)) owner.reach(At::wait);
      inner.wait();
    }

    Pausing& owner;
    Fence inner;
    std::atomic<bool> is_awaited = false;
  };

  void reach(At at) const {
    if (std::this_thread::get_id() == thread_ && pause) pause(at);
  }
  void enqueue(std::span<const Transfer> transfers, Stream stream) override {
    reach(At::submit);
    mock.submit(transfers, stream);
  }

  std::thread::id thread_ = std::this_thread::get_id();
};

struct Paused {
  using At = Pausing::At;

  Paused() = default;
  Paused(const Paused&) = delete;
  Paused& operator=(const Paused&) = delete;
  ~Paused() { backend.pause = {}; }

  /// Runs `work` on another thread at the first pause of a kind, and waits for it to end or, if it
  /// is not to, for long enough that it would have.
  void at_first(At kind, const std::function<void()>& work, bool ends = true) {
    backend.pause = [=, this](At at) {
      if (at != kind || std::exchange(has_paused, true)) return;
      other = std::async(std::launch::async, work);
      CHECK((other.wait_for(ends ? kWatchdog : 50ms) == std::future_status::ready) == ends);
    };
  }
  void bump(Range range, Stream on) {
    const auto part = x.write(gpu(0), range, on);
    backend.mock.launch(on, [view = part.view(), range] {
      for (Index i = range.begin; i < range.end; ++i) view[i] += 1000;
    });
  }
  int at(Index index) const { return x.read(host(), {index, index + 1})(index); }

  Pausing backend;
  Runtime runtime{backend, {.on_lost_results = [](const Error&) {}}};
  OwnedStream stream{backend, gpu(0)};
  OwnedStream second{backend, gpu(0)};
  std::vector<int> data = OnMock::counting(1000);
  Array<int> x{runtime, data.data(), {1000}};
  bool has_paused = false;
  std::future<void> other;
};

TEST_CASE_FIXTURE(Paused, "a call that blocks holds up no other thread's access") {
  Array<int> y(runtime, {10});
  bump({0, 100}, stream);
  std::vector<int> larger(2000);
  int pauses = 0;
  std::vector<std::future<void>> threads;
  backend.pause = [&](At) {
    threads.push_back(std::async(
        std::launch::async, [&, value = ++pauses] { y.overwrite(host(), {0, 1})(0) = value; }));
    CHECK(threads.back().wait_for(kWatchdog) == std::future_status::ready);
  };

  SUBCASE("a host access") { CHECK(at(5) == 1005); }
  SUBCASE("an upload") { static_cast<void>(x.read(gpu(1), {500, 600}, stream)); }
  SUBCASE("a prefetch") { x.prefetch(gpu(1), {500, 600}, stream); }
  SUBCASE("a flush") { x.flush(); }
  SUBCASE("synchronize") { runtime.synchronize(); }
  SUBCASE("evict") {
    x.evict(gpu(0));
    CHECK(runtime.used_bytes(gpu(0)) == 0);
  }
  SUBCASE("a lower budget") {
    runtime.set_budget(gpu(0), 10);
    CHECK(runtime.used_bytes(gpu(0)) == 0);
  }
  SUBCASE("an eviction for an access") {
    runtime.set_budget(gpu(0), 600);
    static_cast<void>(x.read(gpu(0), {500, 620}, stream));
    CHECK(runtime.used_bytes(gpu(0)) == 480);
  }
  SUBCASE("an eviction for a buffer") {
    runtime.set_budget(gpu(0), 600);
    const Buffer<int> buffer(runtime, gpu(0), 120);
    CHECK(runtime.used_bytes(gpu(0)) == 480);
  }
  SUBCASE("a combination") {
    static_cast<void>(x.read(gpu(0), {50, 150}, stream));
    CHECK(runtime.used_bytes(gpu(0)) == 600);
  }
  SUBCASE("destruction") {
    x = Array<int>(runtime, data.data(), {1000});
    static_cast<void>(at(0));
    CHECK(data[99] == 1099);
    x = Array<int>(runtime, data.data(), {1000});
  }

  backend.pause = {};
  CHECK(pauses > 0);
  CHECK(y.read(host(), {0, 1})(0) == pauses);
  CHECK(at(99) == 1099);
  CHECK(at(100) == 100);
}

TEST_CASE_FIXTURE(Paused, "other elements of an array are written while a submission blocks") {
  at_first(At::submit, [&] {
    x.overwrite(host(), {100, 101})(100) = -1;
    bump({200, 300}, second);
  });
  bump({0, 100}, stream);
  other.get();
  static_cast<void>(x.read(gpu(0), {0, 100}, stream));
  CHECK(runtime.counters()[{host(), gpu(0)}].bytes == 800);
  CHECK(at(0) == 1000);
  CHECK(at(100) == -1);
  CHECK(at(200) == 1200);
}

TEST_CASE_FIXTURE(Paused, "the elements and the stream of a blocked submission are waited for") {
  int expected = 50;
  SUBCASE("by a write") {
    at_first(At::submit, [&] { x.overwrite(host(), {50, 51})(50) = expected = -1; }, false);
  }
  SUBCASE("by a read") {
    at_first(At::submit, [&] { static_cast<void>(x.read(gpu(0), {50, 60}, second)); }, false);
  }
  SUBCASE("by an eviction") {
    at_first(At::submit, [&] { x.evict(gpu(0)); }, false);
  }
  SUBCASE("by other work on the stream") {
    at_first(
        At::submit, [&] { static_cast<void>(x.overwrite(gpu(0), {500, 501}, stream)); }, false);
  }
  x.prefetch(gpu(0), {0, 100}, stream);
  other.get();
  CHECK(runtime.counters()[{host(), gpu(0)}].bytes == 400);
  bump({50, 51}, second);
  CHECK(at(50) == expected + 1000);
}

TEST_CASE_FIXTURE(Paused, "memory that is being freed is waited for, and not reported as lacking") {
  runtime.set_budget(gpu(0), 400);
  bump({0, 100}, stream);
  x.evict(gpu(0));
  at_first(At::deallocate, [&] { bump({500, 600}, second); }, false);
  runtime.trim();
  other.get();
  CHECK(at(0) == 1000);
  CHECK(at(500) == 1500);
}

TEST_CASE_FIXTURE(Paused, "an array is destroyed or resized while another thread evicts it") {
  runtime.set_budget(gpu(0), 400);
  std::optional<Array<int>> y(std::in_place, runtime, std::array<Index, 1>{100});
  static_cast<void>(y->overwrite(gpu(0), {0, 100}, second));
  SUBCASE("during the wait") {
    at_first(At::wait, [&] { y.reset(); });
  }
  SUBCASE("during the write-back") {
    at_first(At::submit, [&] { y.reset(); }, false);
  }
  SUBCASE("resized") {
    at_first(At::wait, [&] { y->resize({200}); });
  }
  bump({0, 100}, stream);
  other.get();
  CHECK(at(0) == 1000);
}

TEST_CASE_FIXTURE(Paused, "a failure that is found during a submission spoils what it copies") {
  static_cast<void>(x.read(gpu(0), {0, 100}, stream));
  {
    const auto part = x.write(gpu(0), {0, 100}, stream);
    backend.mock.launch(stream, [] { throw Error(ErrorCode::backend_failure, "a bad kernel"); });
  }
  at_first(At::submit, [&] { runtime.synchronize(); });
  CHECK_REFUSED(backend_failure, "has failed", x.prefetch(gpu(1), {0, 100}, second));
  CHECK_REFUSED(backend_failure, "a bad kernel", other.get());
  for (const Holding& holding : x.holdings())
    CHECK((holding.memory == host() || holding.valid.empty()));

  x.overwrite(gpu(1), {0, 100}, stream)(7) = -1;  // The mock's memory is the host's.
  CHECK(at(7) == -1);
}

TEST_CASE_FIXTURE(Paused, "an access fails if a failure that it relies on is found as it opens") {
  {
    const auto part = x.write(gpu(0), {0, 100}, stream);
    backend.mock.launch(stream, [] { throw Error(ErrorCode::backend_failure, "a bad kernel"); });
  }
  at_first(At::submit, [&] { runtime.synchronize(); });
  CHECK_REFUSED(backend_failure, "this access relies on",
                access(second, x.reading(gpu(0), {0, 100}), x.reading(gpu(1), {500, 600})));
  CHECK_REFUSED(backend_failure, "a bad kernel", other.get());
}

TEST_CASE_FIXTURE(Paused, "a failure that was reported during an access does not outlive it") {
  {
    const auto part = x.write(gpu(0), {0, 100}, stream);
    backend.mock.launch(stream, [] { throw Error(ErrorCode::backend_failure, "a bad kernel"); });
  }
  {
    const auto part = x.write(gpu(0), {0, 100}, second);
    CHECK_REFUSED(backend_failure, "a bad kernel", runtime.synchronize());
  }
  x.overwrite(gpu(0), {0, 100}, stream)(7) = -1;
  CHECK(at(7) == -1);
}

TEST_CASE_FIXTURE(Paused, "a kernel may throw anything") {
  {
    const auto part = x.write(gpu(0), {0, 100}, stream);
    backend.mock.launch(stream, [] { throw 42; });  // NOLINT(hicpp-exception-baseclass)
  }
  CHECK_THROWS_AS(runtime.synchronize(), int);
  CHECK_REFUSED(uninitialized, "lost to a failure", at(0));
}

TEST_CASE_FIXTURE(Paused, "a new submission gives way to a call that waits for an older one") {
  std::future<void> later;
  backend.pause = [&](At at) {
    if (at != At::submit || std::exchange(has_paused, true)) return;
    other = std::async(std::launch::async, [&] { x.flush(); });
    // Nothing shows when the flush has begun to wait but that later submissions are held up.
    for (Index row = 100; row < 1000; row += 10) {
      later =
          std::async(std::launch::async, [&, row] { x.prefetch(gpu(1), {row, row + 10}, second); });
      if (later.wait_for(100ms) == std::future_status::timeout) return;
      std::this_thread::sleep_for(100ms);
    }
    FAIL_CHECK("every submission overtook the flush");
  };
  x.prefetch(gpu(0), {0, 100}, stream);
  other.get();
  later.get();
}

TEST_CASE_FIXTURE(Paused, "a combination under way is no open access, and not others' to finish") {
  runtime.set_budget(gpu(0), 2000);
  bump({0, 10}, stream);
  bump({100, 200}, stream);
  runtime.synchronize();
  SUBCASE("an eviction") {
    at_first(At::wait, [&] { x.evict(gpu(0)); });
  }
  SUBCASE("a budget") {
    at_first(At::wait, [&] { runtime.set_budget(gpu(0), 790); });
  }
  SUBCASE("a read of other elements") {
    at_first(At::submit, [&] { static_cast<void>(x.read(gpu(0), {20, 30}, second)); });
  }
  x.prefetch(gpu(0), {5, 150}, stream);
  other.get();
  CHECK(at(0) == 1000);
  CHECK(at(199) == 1199);
}

TEST_CASE_FIXTURE(Paused, "nothing is evicted for room that another thread is freeing") {
  runtime.set_budget(gpu(0), 1200);
  bump({0, 100}, stream);
  std::optional<Array<int>> y(std::in_place, runtime, std::array<Index, 1>{200});
  static_cast<void>(y->overwrite(gpu(0), {0, 200}, stream));
  y.reset();
  at_first(At::deallocate, [&] { bump({500, 600}, second); }, false);
  runtime.trim();
  other.get();
  CHECK(runtime.counters()[{gpu(0), host()}].evictions == 0);
}

}  // namespace
}  // namespace copyplan
