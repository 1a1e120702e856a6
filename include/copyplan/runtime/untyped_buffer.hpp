#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "copyplan/runtime/runtime.hpp"

namespace copyplan {

namespace detail::inline runtime {
class Tenure;
}

/// When a buffer's work runs: queued on a stream or, by default, before the call returns and after
/// the buffer's queued calls and the default stream's earlier work, as `cudaMemcpy` does it.
struct When {
  When() = default;
  When(Stream on) : stream(on) {}
  When(CUstream_st* on) : stream(on) {}
  When(const OwnedStream& on) : stream(on.get()) {}

  std::optional<Stream> stream;
};

/// Indices along one axis of a buffer. Those of a border are negative, or past the interior's.
struct Slice {
  std::int64_t begin = 0;
  std::optional<std::int64_t> end{};  ///< By default the end of the interior.
};

/// All of a `Buffer` that does not depend on the type of its elements.
class UntypedBuffer {
 public:
  static constexpr std::size_t kMostAxes = 3;
  using Slices = std::array<Slice, kMostAxes>;

  UntypedBuffer();
  UntypedBuffer(const Runtime& runtime, Memory memory, const Shape& interior, Index border,
                When when = {});
  UntypedBuffer(const Runtime& runtime, Memory memory, const Shape& shape, void* data,
                std::function<void(void*)> deleter);
  UntypedBuffer(UntypedBuffer&& other) noexcept;
  UntypedBuffer& operator=(UntypedBuffer&& other) noexcept;
  ~UntypedBuffer();

  [[nodiscard]] Memory memory() const { return storage_.memory; }
  /// The elements of the interior.
  [[nodiscard]] Index size() const { return interior_.whole().size(); }
  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] Index extent(std::size_t axis) const { return interior_.whole()[axis].end; }
  [[nodiscard]] Index border() const { return border_; }
  [[nodiscard]] Pitch pitch() const { return layout_.pitch(); }
  /// For transfers of your own. It begins with the border.
  [[nodiscard]] const Storage& storage() const { return storage_; }

  /// Frees the memory, which work that was queued earlier still finds. The buffer is then empty.
  void reset() noexcept;

 protected:
  [[nodiscard]] void* first_element() const;
  [[nodiscard]] const Layout& layout() const { return layout_; }
  void* release();
  void resize(const Shape& interior, When when);
  void assign(const void* data, const Shape& interior, When when);
  void fill(std::span<const std::byte> pattern, const Slices& part, When when);
  void upload(const void* data, Index count, const Slices& part, When when);
  void download(void* data, Index count, const Slices& part, When when) const;
  void copy_from(const UntypedBuffer& source, const Slices& from, const Slices& to, When when);
  [[nodiscard]] Index count(const Slices& part) const { return locate(part).size(); }
  void submit(std::span<const Transfer> transfers, When when) const;

 private:
  UntypedBuffer(std::shared_ptr<detail::Core> core, Memory memory, const Shape& interior,
                Index border, When when);

  [[nodiscard]] Box locate(const Slices& part) const;
  [[nodiscard]] Layout dense_layout(const Box& box, Index count) const;
  [[nodiscard]] detail::Core& core() const;
  template <class Work>
  void queue(const UntypedBuffer* other, When when, bool follows_uses, Work work) const;
  void transmit(std::span<const Transfer> transfers, Stream stream) const;
  void move_within(const Box& from, const Box& to, When when);
  void swap(UntypedBuffer& other) noexcept;

  std::shared_ptr<detail::Core> core_;
  Storage storage_;
  Shape interior_;
  Index border_ = 0;
  Layout layout_;  // Of the interior with its border.
  When own_;       // The stream that it was made for, if any.
  std::unique_ptr<detail::Tenure> tenure_;
};

}  // namespace copyplan
