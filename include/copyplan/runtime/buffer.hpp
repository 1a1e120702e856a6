#pragma once

#include <bit>
#include <complex>

#include "copyplan/runtime/untyped_buffer.hpp"
#include "copyplan/runtime/view.hpp"

struct float2;
struct double2;

namespace copyplan {

/// A part of a buffer, by default its interior: `{2, 5}` or `{2}` in 1D, `{{0, 4}, {-1, 0}}` in 2D.
template <std::size_t Rank>
struct Part {
  Part() = default;
  Part(std::int64_t begin, std::optional<std::int64_t> end = {})
    requires(Rank == 1)
      : slices{{{begin, end}}} {}
  Part(Slice rows, Slice columns)
    requires(Rank == 2)
      : slices{rows, columns} {}
  Part(Slice planes, Slice rows, Slice columns)
    requires(Rank == 3)
      : slices{planes, rows, columns} {}

  UntypedBuffer::Slices slices{};
};

/// Owns elements in one memory: a GPU's, or the host's, where they are pinned. It counts towards
/// the runtime's budget. In 2D and 3D its rows are pitched, and it may have a border of ghost
/// cells.
///
/// Host data is dense and, with a stream, must stay until that work has finished. One thread at a
/// time may use a buffer.
template <class T, std::size_t Rank = 1>
class Buffer : public UntypedBuffer {
  static_assert(std::is_trivially_copyable_v<T> && Rank >= 1 && Rank <= kMostAxes);

 public:
  using Extents = std::conditional_t<Rank == 1, Index, std::array<Index, Rank>>;

  Buffer() = default;
  /// Its contents are unset.
  Buffer(const Runtime& runtime, Memory memory, const Extents& extents = {}, Index border = 0)
      : UntypedBuffer(runtime, memory, shape_of(extents), border) {}
  /// With a stream, it is made and freed in that stream's order, and waits for nothing. The stream
  /// must outlive it, and must follow the kernels of other streams that use it.
  Buffer(const Runtime& runtime, Memory memory, const Extents& extents, When when)
      : Buffer(runtime, memory, extents, 0, when) {}
  Buffer(const Runtime& runtime, Memory memory, const Extents& extents, Index border, When when)
      : UntypedBuffer(runtime, memory, shape_of(extents), border, when) {}

  static Buffer from(const Runtime& runtime, Memory memory, std::span<const T> data, When when = {})
    requires(Rank == 1)
  {
    Buffer buffer(runtime, memory, data.size(), when);
    buffer.upload(data, {}, when);
    return buffer;
  }
  /// One element.
  static Buffer of(const Runtime& runtime, Memory memory, const T& value, When when = {})
    requires(Rank == 1)
  {
    Buffer buffer(runtime, memory, 1, when);
    buffer.fill(value, {}, when);
    return buffer;
  }
  /// Takes over dense memory, which is outside the budget. If this throws, the caller still owns
  /// it.
  static Buffer adopt(const Runtime& runtime, Memory memory, T* data, const Extents& extents,
                      std::function<void(T*)> deleter) {
    return Buffer(runtime, memory, shape_of(extents), data,
                  [deleter = std::move(deleter)](void* own) {
                    if (deleter) deleter(static_cast<T*>(own));
                  });
  }
  /// Gives the storage up, for the backend's `deallocate` or the adopted deleter to free.
  [[nodiscard]] T* release() { return static_cast<T*>(UntypedBuffer::release()); }
  /// Shared ownership.
  [[nodiscard]] std::shared_ptr<Buffer> share() && {
    return std::make_shared<Buffer>(std::move(*this));
  }

  /// The interior's first element.
  [[nodiscard]] T* data() { return static_cast<T*>(first_element()); }
  [[nodiscard]] const T* data() const { return static_cast<const T*>(first_element()); }
  /// The same, as the type that CUDA's libraries take: `cuComplex*` for `std::complex<float>`.
  [[nodiscard]] auto* native() { return reinterpret_cast<Native*>(data()); }
  [[nodiscard]] auto* native() const { return reinterpret_cast<const Native*>(data()); }
  [[nodiscard]] View<T, Rank> view() { return view_as<T>(); }
  [[nodiscard]] View<const T, Rank> view() const { return view_as<const T>(); }

  /// Keeps the elements that both shapes have. If it throws, nothing has changed.
  void resize(const Extents& extents, When when = {}) {
    UntypedBuffer::resize(shape_of(extents), when);
  }

  void fill(const T& value, const Part<Rank>& part = {}, When when = {}) {
    UntypedBuffer::fill(std::as_bytes(std::span(&value, 1)), part.slices, when);
  }
  void fill_bytes(unsigned char byte, const Part<Rank>& part = {}, When when = {}) {
    UntypedBuffer::fill(std::as_bytes(std::span(&byte, 1)), part.slices, when);
  }

  /// `data` has just as many elements as the part.
  void upload(std::span<const T> data, const Part<Rank>& part = {}, When when = {}) {
    UntypedBuffer::upload(data.data(), data.size(), part.slices, when);
  }
  /// Uploads the whole interior. At another size, the old contents and the border are dropped:
  /// first, if there is no room for both, so that a failure may then leave the buffer empty.
  void assign(std::span<const T> data, const Extents& extents, When when = {}) {
    if (shape_of(extents).whole().size() != data.size()) {
      throw Error(ErrorCode::invalid_argument,
                  "the data does not have the size of the new extents");
    }
    UntypedBuffer::assign(data.data(), shape_of(extents), when);
  }
  void assign(std::span<const T> data, When when = {})
    requires(Rank == 1)
  {
    assign(data, data.size(), when);
  }

  void download(std::span<T> data, const Part<Rank>& part = {}, When when = {}) const {
    UntypedBuffer::download(data.data(), data.size(), part.slices, when);
  }
  [[nodiscard]] std::vector<T> to_vector(const Part<Rank>& part = {}) const {
    std::vector<T> data(count(part.slices));
    download(data, part);
    return data;
  }

  /// Copies between parts of one shape, in any two memories. Parts of one buffer may overlap.
  void copy_from(const Buffer& source, const Part<Rank>& from = {}, const Part<Rank>& to = {},
                 When when = {}) {
    UntypedBuffer::copy_from(source, from.slices, to.slices, when);
  }

 private:
  using Native =
      std::conditional_t<std::is_same_v<T, std::complex<float>>, float2,
                         std::conditional_t<std::is_same_v<T, std::complex<double>>, double2, T>>;

  Buffer(const Runtime& runtime, Memory memory, const Shape& shape, void* data,
         std::function<void(void*)> deleter)
      : UntypedBuffer(runtime, memory, shape, data, std::move(deleter)) {}

  static Shape shape_of(const Extents& extents) {
    if constexpr (Rank == 1) {
      return Shape({extents}, sizeof(T));
    } else {
      return Shape(extents, sizeof(T));
    }
  }

  template <class U>
  [[nodiscard]] View<U, Rank> view_as() const {
    View<U, Rank> view{std::bit_cast<std::uintptr_t>(first_element())};
    for (std::size_t axis = 0; axis < Rank && view.origin != 0; ++axis) {
      view.strides[axis] = layout().stride(axis);
      view.ranges[axis] = {0, extent(axis)};
    }
    return view;
  }
};

}  // namespace copyplan
