// A 2D array under tight budgets and injected failures, against a plain one.

#include "copyplan/runtime.hpp"

#include "copyplan/backends/mock.hpp"
#include "target.hpp"

namespace copyplan::fuzz {
namespace {

constexpr Index kSide = 12;

void for_each(const Box& box, const auto& see) {
  for (Index i = box[0].begin; i < box[0].end; ++i) {
    for (Index j = box[1].begin; j < box[1].end; ++j) see(i, j);
  }
}

class Trial {
 public:
  explicit Trial(std::span<const std::uint8_t> input) : random_(input) {}

  void run() {
    bool has_failed = false;
    mock_.inject([&](MockBackend::Call /*call*/) {
      has_failed |= countdown_ == 1;
      if (countdown_ == 0) return MockBackend::Fault::none;
      return --countdown_ == 0 ? fault_ : MockBackend::Fault::none;
    });
    const auto attempt = [&](const auto& call) {
      try {
        call();
      } catch (const Error& error) {
        const bool is_ordinary =
            error.code == ErrorCode::conflict || error.code == ErrorCode::out_of_memory;
        const bool is_injected =
            error.code == ErrorCode::backend_failure || error.code == ErrorCode::uninitialized;
        require(is_ordinary || (is_injected && has_failed), error.what());
      }
    };
    while (random_.has_script()) attempt([&] { step(); });
    held_.clear();
    mock_.inject({});
    attempt([&] { runtime_.synchronize(); });
    // A kernel may see what a failed copy has left.
    require(has_failed || !has_seen_wrong_halo_, "a value in a halo is wrong");
    for_each(grid_.whole(),
             [&](Index i, Index j) { attempt([&] { compare({{i, i + 1}, {j, j + 1}}); }); });
  }

 private:
  static Topology links(testing::Random& random) {
    if (random.percent(60)) return {};
    return Topology({{host(), gpu(0), 9, 1},
                     {gpu(0), host(), 9, 1},
                     {host(), gpu(1), 9, 1},
                     {gpu(1), host(), 9, 1}});
  }

  Box some_box() {
    Box box;
    for (std::size_t axis = 0; axis < 2; ++axis) {
      box[axis].begin = random_.below(kSide);
      box[axis].end = random_.between(box[axis].begin + 1, kSide);
    }
    return box;
  }

  void compare(const Box& box) {
    const auto seen = grid_.read(host(), box);
    for_each(box, [&](Index i, Index j) {
      require(seen(i, j) == model_[i * kSide + j], "a value is wrong");
    });
  }

  void change(const Box& box, Memory memory, Stream stream, unsigned factor) {
    const auto own =
        factor == 0 ? grid_.overwrite(memory, box, stream) : grid_.write(memory, box, stream);
    const auto term = static_cast<unsigned>(random_());
    const auto kernel = [=, view = own.view()] {
      for_each(box, [&](Index i, Index j) { view(i, j) = factor * view(i, j) + term; });
    };
    memory.is_gpu ? mock_.launch(stream, kernel) : kernel();
    for_each(box, [&](Index i, Index j) {
      model_[i * kSide + j] = factor * model_[i * kSide + j] + term;
    });
  }

  // The kernel checks the halo against the model as it is now.
  void compare_halo(const Box& tile, Memory memory, Stream stream) {
    const Index width = random_.below(4);
    const auto seen = grid_.read(memory, Halo(tile, width), stream);
    const auto kernel = [=, this, model = model_, view = seen.view()] {
      const Box shifted{{tile[0].begin, tile[0].end + 2 * width},
                        {tile[1].begin, tile[1].end + 2 * width}};
      for_each(shifted, [&](Index i, Index j) {
        const unsigned expected =
            model[(i + kSide - width) % kSide * kSide + (j + kSide - width) % kSide];
        has_seen_wrong_halo_ |= view(i - width, j - width) != expected;
      });
    };
    memory.is_gpu ? mock_.launch(stream, kernel) : kernel();
  }

  void change_packed(const Box& box, Memory memory, Stream stream) {
    std::vector<Index> rows;
    for (Index row = box[0].end; row > box[0].begin; row -= std::min<Index>(row, 2))
      rows.push_back(row - 1);
    const auto own = grid_.write(memory, Packed(rows), stream);
    const auto kernel = [count = rows.size(), view = own.view()] {
      for_each({{0, count}, {0, kSide}},
               [&](Index i, Index j) { view(i, j) += static_cast<unsigned>(i + j); });
    };
    memory.is_gpu ? mock_.launch(stream, kernel) : kernel();
    for_each({{0, rows.size()}, {0, kSide}}, [&](Index i, Index j) {
      model_[rows[i] * kSide + j] += static_cast<unsigned>(i + j);
    });
  }

  void step() {
    const Box box = some_box();
    const Memory memory = random_.pick({gpu(0), gpu(0), gpu(1), host()});
    const Stream stream = random_.pick<Stream>({first_, second_, {}});
    switch (random_.below(13)) {
      case 0: return compare(box);
      case 1: return change(box, memory, stream, 0);
      case 2:
      case 3: return change(box, memory, stream, 3);
      case 4: return grid_.prefetch(memory, {box, some_box()}, stream);
      case 5:
        return void(access(stream, grid_.reading(memory, box), grid_.reading(gpu(1), some_box())));
      case 6:
        return held_.empty() ? held_.push_back(grid_.read(memory, box, stream)) : held_.clear();
      case 7: return grid_.evict(memory);
      case 8: return runtime_.set_budget(gpu(0), 4 * random_.below(2 * kSide * kSide));
      case 10: return compare_halo(box, memory, stream);
      case 11: return change_packed(box, memory, stream);
      case 12: return random_.percent(50) ? grid_.flush() : runtime_.trim();
      default:
        countdown_ = random_.below(6);
        fault_ = random_.pick({MockBackend::Fault::now, MockBackend::Fault::later});
    }
  }

  testing::Random random_;
  MockBackend mock_{{.topology = links(random_), .seed = random_.below(256)}};
  bool has_seen_wrong_halo_ = false;
  std::uint64_t countdown_ = 0;
  MockBackend::Fault fault_{};
  Runtime runtime_{mock_, {.budgets = {{gpu(0), 500}}, .on_lost_results = [](const Error&) {}}};
  OwnedStream first_{mock_, gpu(0)};
  OwnedStream second_{mock_, gpu(1)};
  std::vector<unsigned> data_ = std::vector<unsigned>(kSide * kSide);
  std::vector<unsigned> model_ = data_;
  Array<unsigned, 2> grid_{
      runtime_,
      data_.data(),
      {kSide, kSide},
      {.goal = random_.pick({Goal::bytes, Goal::copies}), .periodic = {true, true}}};
  std::vector<Access<const unsigned, 2>> held_;
};

}  // namespace

void run(std::span<const std::uint8_t> input) { Trial(input).run(); }

}  // namespace copyplan::fuzz
