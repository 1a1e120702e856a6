#pragma once

#include <numeric>

#include "copyplan/backends/mock.hpp"
#include "copyplan/runtime.hpp"
#include "runtime/like_cuda.hpp"
#include "support/checks.hpp"

namespace copyplan {

/// An array over 1,000 numbers, each at first its own index.
template <class BackendOrReference>
struct Fixture {
  explicit Fixture(MockOptions options = {}) : mock(std::move(options)) {}

  static std::vector<int> counting(std::size_t count) {
    std::vector<int> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }

  /// Queues a kernel that adds 1,000 to each element.
  void bump(Memory memory, Range range, Stream on) {
    const auto part = x.write(memory, range, on);
    mock.launch(on, [view = part.view(), range] {
      for (Index i = range.begin; i < range.end; ++i) view[i] += 1000;
    });
  }
  int at(Index index) const { return x.read(host(), {index, index + 1})(index); }
  LinkCounters link(Memory from, Memory to) const { return runtime.counters()[{from, to}]; }

  MockBackend mock;
  BackendOrReference backend{mock};
  std::vector<std::string> losses;
  Runtime runtime{backend, {.on_lost_results = [this](const Error& error) {
                    losses.emplace_back(error.what());
                  }}};
  OwnedStream stream{mock, gpu(0)};
  OwnedStream other{mock, gpu(1)};
  std::vector<int> data = counting(1000);
  Array<int> x{runtime, data.data(), {1000}, {.name = "x"}};
};

using OnMock = Fixture<MockBackend&>;
using OnLikeCuda = Fixture<LikeCuda>;

}  // namespace copyplan
