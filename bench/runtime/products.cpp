// A product of pinned matrices with cuBLAS, tile by tile, in room for eight tiles.

#include <cublas_v2.h>

#include <cstring>

#include "runtime/race.hpp"

namespace copyplan::bench {
namespace {

struct Tile {
  float* data;
  Index pitch;  // In elements.
};

class Multiplier {
 public:
  Multiplier(Stream stream, Index side) : side_(static_cast<int>(side)) {
    cublasHandle_t handle = nullptr;
    check(cublasCreate(&handle));
    handle_.reset(handle, cublasDestroy);
    check(cublasSetStream(handle, stream));
  }

  // The tiles are row-major, so cuBLAS gets the factors swapped.
  void multiply(Tile a, Tile b, Tile c, bool adds) const {
    const float one = 1;
    const float kept = adds ? 1 : 0;
    check(cublasSgemm(handle_.get(), CUBLAS_OP_N, CUBLAS_OP_N, side_, side_, side_, &one, b.data,
                      static_cast<int>(b.pitch), a.data, static_cast<int>(a.pitch), &kept, c.data,
                      static_cast<int>(c.pitch)));
  }

 private:
  static void check(cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error("a call to cuBLAS failed");
  }

  int side_;
  std::shared_ptr<cublasContext> handle_;
};

// Two slots for each matrix. One stream uploads, one multiplies and one downloads.
class DoubleBuffering {
 public:
  DoubleBuffering(const Runtime& runtime, Index size, Index side)
      : size_(size),
        side_(side),
        slots_(runtime, gpu(0), 6 * side * side),
        up_(runtime.backend(), gpu(0)),
        down_(runtime.backend(), gpu(0)) {}

  void multiply(const Multiplier& multiplier, Stream stream, float* a, float* b, float* c) {
    std::size_t input = 0;
    std::size_t output = 0;
    for (Index i = 0; i < size_; i += side_) {
      for (Index j = 0; j < size_; j += side_) {
        downloaded_[output].hold_back(stream);
        for (Index k = 0; k < size_; k += side_) {
          multiplied_[input].hold_back(up_);
          copy({a + i * size_ + k, size_}, slot(input), up_);
          copy({b + k * size_ + j, size_}, slot(2 + input), up_);
          uploaded_.record(up_);
          uploaded_.hold_back(stream);
          multiplier.multiply(slot(input), slot(2 + input), slot(4 + output), k > 0);
          multiplied_[input].record(stream);
          input = 1 - input;
        }
        multiplied_[1 - input].hold_back(down_);
        copy(slot(4 + output), {c + i * size_ + j, size_}, down_);
        downloaded_[output].record(down_);
        output = 1 - output;
      }
    }
  }

 private:
  Tile slot(std::size_t index) { return {slots_.data() + index * side_ * side_, side_}; }
  void copy(Tile from, Tile to, Stream stream) const {
    must(cudaMemcpy2DAsync(to.data, to.pitch * sizeof(float), from.data, from.pitch * sizeof(float),
                           side_ * sizeof(float), side_, cudaMemcpyDefault, stream));
  }

  Index size_;
  Index side_;
  Buffer<float> slots_;
  OwnedStream up_;
  OwnedStream down_;
  Event uploaded_;
  std::array<Event, 2> multiplied_;
  std::array<Event, 2> downloaded_;
};

Tile tile_of(const auto& access) {
  const auto view = access.view();
  return {const_cast<float*>(&view(view.ranges[0].begin, view.ranges[1].begin)),
          view.strides[0] / sizeof(float)};
}

void product(Report& report, const Machine& machine, Index size, Index side) {
  const std::string name = fmt::format("product of {}^2 in tiles of {}^2", size, side);
  if (!report.wants(name)) return;
  const Runtime unlimited(machine.backend());
  const Runtime runtime(machine.backend(),
                        {.budgets = {{gpu(0), 8 * side * side * sizeof(float)}}});
  const OwnedStream stream(machine.backend(), gpu(0));
  const Multiplier multiplier(stream, side);
  Buffer<float> pinned(unlimited, host(), 4 * size * size);
  const auto matrix = [&](Index index) { return pinned.data() + index * size * size; };
  // Small whole numbers add up exactly, in any order.
  for (Index i = 0; i < 2 * size * size; ++i) pinned.data()[i] = static_cast<float>(i % 7 % 3);

  DoubleBuffering by_hand(unlimited, size, side);
  const auto by_arrays = [&] {
    const Array<const float, 2> a(runtime, matrix(0), {size, size});
    const Array<const float, 2> b(runtime, matrix(1), {size, size});
    Array<float, 2> c(runtime, matrix(2), {size, size});
    const auto at = [&](Index row, Index column) {
      return Box{{row, row + side}, {column, column + side}};
    };
    for (Index i = 0; i < size; i += side) {
      for (Index j = 0; j < size; j += side) {
        for (Index k = 0; k < size; k += side) {
          const auto [left, right, sum] =
              access(stream, a.reading(gpu(0), at(i, k)), b.reading(gpu(0), at(k, j)),
                     k == 0 ? c.overwriting(gpu(0), at(i, j)) : c.writing(gpu(0), at(i, j)));
          multiplier.multiply(tile_of(left), tile_of(right), tile_of(sum), k > 0);
        }
      }
    }
  };
  const auto [double_buffered, ours] = race(
      3, each_of(1, [&] { by_hand.multiply(multiplier, stream, matrix(0), matrix(1), matrix(3)); }),
      each_of(1, by_arrays));
  require(std::memcmp(matrix(2), matrix(3), size * size * sizeof(float)) == 0);
  report.add({name, "product", "two slots", double_buffered, ours});
}

}  // namespace

void products(Report& report, const Machine& machine) {
  product(report, machine, 8192, 2048);
  product(report, machine, 12288, 3072);
}

}  // namespace copyplan::bench
