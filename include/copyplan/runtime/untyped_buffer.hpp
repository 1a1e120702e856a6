#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "copyplan/runtime/runtime.hpp"

namespace copyplan {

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
  using Slices = std::array<Slice, kMaxRank>;

  UntypedBuffer() = default;
  UntypedBuffer(const Runtime& runtime, Memory memory, const Shape& interior, Index border);
  UntypedBuffer(const Runtime& runtime, Memory memory, const Shape& shape, void* data,
                std::function<void(void*)> deleter);
  UntypedBuffer(UntypedBuffer&& other) noexcept { swap(other); }
  UntypedBuffer& operator=(UntypedBuffer&& other) noexcept {
    UntypedBuffer(std::move(other)).swap(*this);
    return *this;
  }
  ~UntypedBuffer() { reset(); }

  [[nodiscard]] Memory memory() const { return storage_.memory; }
  /// The elements of the interior.
  [[nodiscard]] Index size() const { return interior_.whole().size(); }
  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] Index extent(std::size_t axis) const { return interior_.whole()[axis].end; }
  [[nodiscard]] Index border() const { return border_; }
  [[nodiscard]] Pitch pitch() const { return layout_.pitch(); }
  /// For transfers of your own. It begins with the border.
  [[nodiscard]] const Storage& storage() const { return storage_; }

  /// Frees the memory, once the work that was queued on it has finished. The buffer is then empty.
  void reset() noexcept;

 protected:
  [[nodiscard]] void* first_element() const;
  [[nodiscard]] const Layout& layout() const { return layout_; }
  void* release();
  void resize(const Shape& interior, When when, bool keeps_contents);
  void fill(std::span<const std::byte> pattern, const Slices& part, When when);
  void upload(const void* data, Index count, const Slices& part, When when);
  void download(void* data, Index count, const Slices& part, When when) const;
  void copy_from(const UntypedBuffer& source, const Slices& from, const Slices& to, When when);
  [[nodiscard]] Index count(const Slices& part) const { return locate(part).size(); }
  void submit(std::span<const Transfer> transfers, When when) const;

 private:
  struct Use {
    std::uint64_t stream;
    Fence fence;
  };

  [[nodiscard]] Box locate(const Slices& part) const;
  [[nodiscard]] Transfer with_host(const void* data, Index count, const Slices& part) const;
  [[nodiscard]] detail::Core& core() const;
  std::function<void(void*)> let_go() noexcept;
  void follow_uses(Stream stream) const;
  void begin(When when) const;
  void finish(When when) const;
  void note_use(Stream stream) const;
  void swap(UntypedBuffer& other) noexcept;

  std::shared_ptr<detail::Core> core_;
  Storage storage_;
  Shape interior_;
  Index border_ = 0;
  Layout layout_;                       // Of the interior with its border.
  std::function<void(void*)> deleter_;  // Only for adopted memory.
  mutable std::vector<Use> uses_;       // The latest queued call on each stream.
};

}  // namespace copyplan
