#include "runtime/fixture.hpp"
#include "support/allocations.hpp"

namespace copyplan {
namespace {

using Call = MockBackend::Call;
using Fault = MockBackend::Fault;

void fail_next_submission(MockBackend& mock, Fault fault) {
  mock.inject([fault](Call call) mutable {
    return call == Call::submit ? std::exchange(fault, Fault::none) : Fault::none;
  });
}

// Uploads, a peer copy, a combination, evictions and a flush. `attempt` repeats what fails.
void work_through(OnMock& on, const std::function<void(const std::function<void()>&)>& attempt) {
  on.runtime.set_budget(gpu(0), 1000);
  const auto touch = [&](Memory memory, Range range, Stream stream) {
    attempt([&] { static_cast<void>(on.x.read(memory, range, stream)); });
    attempt([&] { on.runtime.synchronize(); });
    attempt([&] {
      const auto part = on.x.write(memory, range, stream);
      on.runtime.synchronize();
      for (Index i = range.begin; i < range.end; ++i)
        part(i) += 1000;  // The mock's memory is the host's.
    });
  };
  touch(gpu(0), {0, 60}, on.stream);
  touch(gpu(0), {50, 120}, on.other);
  touch(gpu(1), {100, 300}, on.stream);
  touch(gpu(0), {250, 450}, on.stream);
  touch(host(), {0, 10}, {});
  attempt([&] { on.x.flush(); });
  for (int i = 0; i < 1000; ++i) {
    const int bumps =
        (i < 60) + (i >= 50 && i < 120) + (i >= 100 && i < 300) + (i >= 250 && i < 450) + (i < 10);
    if (on.data[static_cast<std::size_t>(i)] != i + 1000 * bumps) FAIL("element ", i, " is wrong");
  }
}

TEST_CASE("whichever backend call fails, now or later, a retry loses nothing") {
  int calls = 1;
  for (int failing = 0; failing < 2 * calls; ++failing) {
    CAPTURE(failing);
    OnMock on;
    calls = 0;
    on.mock.inject([&](Call) {
      return calls++ != failing / 2 ? Fault::none : failing % 2 == 0 ? Fault::now : Fault::later;
    });
    work_through(on, [&](const auto& step) {
      try {
        step();
      } catch (const Error&) {
        step();
      }
    });
    on.mock.inject({});
    CHECK(on.losses.empty());
  }
  CHECK(calls > 25);
}

TEST_CASE("whichever allocation fails, a retry loses nothing") {
  bool has_struck = true;
  for (std::uint64_t successes = 0; has_struck; ++successes) {
    CAPTURE(successes);
    OnMock on;
    has_struck = false;
    work_through(on, [&, left = successes](const auto& step) mutable {
      if (has_struck) return step();
      const std::uint64_t before = allocations::count();
      try {
        const allocations::Failure failure(left);
        step();
        has_struck = failure.has_struck();
        left -= allocations::count() - before;
      } catch (const std::exception&) {
        has_struck = true;
        step();
      }
    });
    CHECK(on.losses.empty());
  }
}

TEST_CASE_FIXTURE(OnMock, "a copy that fails after submission leaves its destination invalid") {
  fail_next_submission(mock, Fault::later);
  x.prefetch(gpu(0), {0, 100}, stream);
  CHECK_REFUSED(backend_failure, "injected", runtime.synchronize());
  CHECK(x.holdings()[1].valid.empty());
  bump(gpu(0), {0, 100}, stream);
  CHECK(at(99) == 1099);
}

TEST_CASE_FIXTURE(OnMock, "what was computed from a failed copy is lost, and reading it throws") {
  Array<int> y(runtime, {10}, {.name = "y"});
  fail_next_submission(mock, Fault::later);
  bump(gpu(0), {0, 100}, stream);
  auto open = access(other, x.reading(gpu(0), {0, 1}), y.overwriting(gpu(0), {0, 1}));
  CHECK_REFUSED(backend_failure, "injected", at(5));
  std::get<0>(open).close();
  std::get<1>(open).close();
  CHECK_REFUSED(uninitialized, "of \"x\" was lost to a failure", at(5));
  CHECK_REFUSED(uninitialized, "of \"y\" was lost to a failure", y.read(host(), {0, 1}));
  CHECK(at(100) == 100);
  CHECK_REFUSED(uninitialized, "[0, 100)", x.flush());
  x.overwrite(host(), {0, 1})(0) = 3;
  x.discard({1, 100});
  CHECK_NOTHROW(x.flush());
}

TEST_CASE_FIXTURE(OnMock, "what was lost stays lost after resizing") {
  std::vector<int> smaller(50);
  fail_next_submission(mock, Fault::later);
  bump(gpu(0), {40, 60}, stream);
  CHECK_REFUSED(backend_failure, "injected", runtime.synchronize());
  x.resize({50}, smaller.data());
  CHECK(at(39) == 39);
  CHECK_REFUSED(uninitialized, "[40, 50) of \"x\" was lost", x.flush());
  x = Array<int>(runtime, {1});
}

TEST_CASE_FIXTURE(OnMock, "a resize that fails changes nothing, and frees what it took") {
  std::vector<int> larger(2000);
  x.overwrite(host(), {3, 4})(3) = 7;
  fail_next_submission(mock, Fault::later);
  CHECK_REFUSED(backend_failure, "injected", x.resize({2000}, larger.data()));
  CHECK(x.whole() == Box(0, 1000));
  CHECK(at(3) == 7);
  Array<int>(runtime, larger.data(), {2000}).overwrite(host(), {0, 1})(0) = 1;
}

TEST_CASE_FIXTURE(OnMock, "a failed write-back keeps the replica, and is never silent") {
  bump(gpu(0), {0, 100}, stream);
  fail_next_submission(mock, Fault::later);
  CHECK_REFUSED(backend_failure, "injected", x.evict(gpu(0)));
  CHECK(at(99) == 1099);
  mock.inject([](Call call) { return call == Call::submit ? Fault::now : Fault::none; });
  x = Array<int>(runtime, {1});
  REQUIRE(losses.size() == 1);
  CHECK(mentions(losses[0], "the results of \"x\" did not reach their memory"));
}

TEST_CASE_FIXTURE(OnMock, "a stream that is destroyed too early harms only what it wrote") {
  Array<int> y(runtime, {10});
  y.overwrite(host(), {0, 1})(0) = 7;
  {
    std::optional<OwnedStream> brief(std::in_place, mock, gpu(0));
    const auto part = x.write(gpu(0), {0, 10}, *brief);
    brief.reset();
  }
  CHECK_REFUSED(uninitialized, "was lost", at(0));
  CHECK(at(10) == 10);
  CHECK(y.read(host(), {0, 1})(0) == 7);
  x.discard({0, 10});
  CHECK_NOTHROW(x.flush());
}

TEST_CASE_FIXTURE(OnMock, "a failure is found though the caller's own wait saw it first") {
  {
    const auto part = x.overwrite(gpu(0), {0, 100}, stream);
    mock.launch(stream, [] { throw Error(ErrorCode::backend_failure, "a bad kernel"); });
    CHECK_REFUSED(backend_failure, "a bad kernel", mock.synchronize(stream));
  }
  CHECK_REFUSED(backend_failure, "a bad kernel", x.flush());
  CHECK_REFUSED(uninitialized, "was lost", at(0));
}

TEST_CASE_FIXTURE(OnMock, "an abandoned overwrite gives old values or an error, never new ones") {
  bump(gpu(0), {0, 50}, stream);
  x.prefetch(gpu(0), {0, 100}, stream);
  try {
    const auto out = x.overwrite(gpu(0), {0, 100}, stream);
    mock.launch(stream, [view = out.view()] { view[0] = view[99] = -1; });
    throw std::runtime_error("unrelated");
  } catch (const std::runtime_error&) {
    CHECK_REFUSED(uninitialized, "[0, 50) of \"x\" was lost", x.flush());
  }
  CHECK(at(99) == 99);
}

TEST_CASE_FIXTURE(OnMock, "an access is abandoned by a call, and a closed one has no view") {
  bump(gpu(0), {0, 10}, stream);
  auto larger = x.overwrite(gpu(0), {0, 100}, stream);
  mock.launch(stream, [view = larger.view()] { view[5] = view[50] = -1; });
  larger.abandon();
  CHECK_REFUSED(invalid_argument, "closed", larger.view());
  CHECK(at(5) == 1005);
  CHECK(at(50) == 50);
}

TEST_CASE("packed rows whose gather or scatter fails are lost, and never stale") {
  for (const int failing : {0, 1}) {
    for (const Fault fault : {Fault::now, Fault::later}) {
      OnMock on;
      int submissions = 0;
      on.mock.inject([&](Call call) {
        return call == Call::submit && submissions++ == failing ? fault : Fault::none;
      });
      const auto change = [&] { static_cast<void>(on.x.write(gpu(0), Packed({9, 3}), on.stream)); };
      if (failing == 0 && fault == Fault::now) {
        CHECK_REFUSED(backend_failure, "injected", change());
        CHECK(on.at(9) == 9);
        continue;
      }
      change();
      if (fault == Fault::later)
        CHECK_REFUSED(backend_failure, "injected", on.runtime.synchronize());
      CHECK_REFUSED(uninitialized, "was lost", on.at(9));
      CHECK(on.at(4) == 4);
    }
  }
}

}  // namespace
}  // namespace copyplan
