#include "buffers/tenure.hpp"
#include "common/fail.hpp"
#include "copyplan/runtime/untyped_buffer.hpp"

namespace copyplan {
namespace {

constexpr Index kRowAlignment = 256;

Shape shape_of(const Box& box, Index element_bytes, Index margin = 0) {
  std::array<Index, kMaxRank> extents{};
  for (std::size_t axis = 0; axis < box.rank(); ++axis)
    extents.at(axis) = box[axis].size() + 2 * std::min(margin, kByteLimit / 2);
  return {std::span(extents).first(box.rank()), element_bytes};
}

Layout padded_layout(const Shape& interior, Index border) {
  const Index element = interior.element_bytes();
  const Shape outer = shape_of(interior.whole(), element, interior.whole().empty() ? 0 : border);
  if (outer.rank() == 1) return Layout(outer);
  const Index row = outer.whole()[outer.rank() - 1].end * element;
  return Layout(outer, {}, {.row = (row + kRowAlignment - 1) / kRowAlignment * kRowAlignment});
}

// Between two boxes of one shape.
Transfer between(const Source& from, const Layout& from_layout, const Box& from_box,
                 const Storage& to, const Layout& to_layout, const Box& to_box) {
  return {from, to, from_layout.offset(from_box), to_layout.offset(to_box),
          strided(from_box, from_layout, to_layout)};
}

// The rows of a box along its first axis, from the `first` of them on.
Box slab_of(Box box, Index first, Index count) {
  box[0].begin += first;
  box[0].end = std::min(box[0].end, box[0].begin + count);
  return box;
}

}  // namespace

UntypedBuffer::UntypedBuffer() = default;

UntypedBuffer::UntypedBuffer(const Runtime& runtime, Memory memory, const Shape& interior,
                             Index border, When when)
    : UntypedBuffer(runtime.core(), memory, interior, border, when) {}

UntypedBuffer::UntypedBuffer(std::shared_ptr<detail::Core> core, Memory memory,
                             const Shape& interior, Index border, When when)
    : core_(std::move(core)),
      interior_(interior),
      border_(border),
      layout_(padded_layout(interior, border)),
      own_(when),
      tenure_(std::make_unique<detail::Tenure>(core_, memory, layout_.bytes(), when.stream)) {
  storage_ = tenure_->storage();
}

UntypedBuffer::UntypedBuffer(const Runtime& runtime, Memory memory, const Shape& shape, void* data,
                             std::function<void(void*)> deleter)
    : core_(runtime.core()),
      storage_{memory, data, shape.bytes()},
      interior_(shape),
      layout_(shape) {
  if (data == nullptr && !empty()) detail::invalid("a buffer cannot adopt a null pointer");
  tenure_ = std::make_unique<detail::Tenure>(core_, storage_, std::move(deleter));
}

UntypedBuffer::UntypedBuffer(UntypedBuffer&& other) noexcept { swap(other); }

UntypedBuffer& UntypedBuffer::operator=(UntypedBuffer&& other) noexcept {
  UntypedBuffer(std::move(other)).swap(*this);
  return *this;
}

UntypedBuffer::~UntypedBuffer() = default;

void UntypedBuffer::swap(UntypedBuffer& other) noexcept {
  std::swap(core_, other.core_);
  std::swap(storage_, other.storage_);
  std::swap(interior_, other.interior_);
  std::swap(border_, other.border_);
  std::swap(layout_, other.layout_);
  std::swap(own_, other.own_);
  std::swap(tenure_, other.tenure_);
}

detail::Core& UntypedBuffer::core() const {
  if (!core_) detail::invalid("the buffer has no runtime: it was made without one, or moved from");
  return *core_;
}

void* UntypedBuffer::release() {
  void* const data = storage_.data;
  if (tenure_) tenure_->release();
  reset();
  return data;
}

void UntypedBuffer::reset() noexcept {
  const std::array<Index, kMaxRank> none{};
  interior_ = Shape(std::span(none).first(interior_.rank()), interior_.element_bytes());
  layout_ = Layout(interior_);
  storage_ = {memory()};
  tenure_.reset();
}

void* UntypedBuffer::first_element() const {
  return empty() ? nullptr : static_cast<std::byte*>(storage_.data) + layout_.offset(locate({}));
}

// In the coordinates of the layout, which begin at the border.
Box UntypedBuffer::locate(const Slices& part) const {
  const auto border = static_cast<std::int64_t>(empty() ? 0 : border_);
  Box box;
  for (std::size_t axis = 0; axis < interior_.rank(); ++axis) {
    const auto size = static_cast<std::int64_t>(extent(axis));
    const std::int64_t begin = part.at(axis).begin;
    const std::int64_t end = part.at(axis).end.value_or(size);
    if (begin < -border || end < begin || end > size + border) {
      detail::invalid("[", begin, ", ", end, ") is not a part of axis ", axis,
                      " of the buffer, which has [", -border, ", ", size + border, ")");
    }
    box[axis] = {static_cast<Index>(begin + border), static_cast<Index>(end + border)};
  }
  return box;
}

// Queues work on this buffer's storage, and on that of `other` unless it is null.
template <class Work>
void UntypedBuffer::queue(const UntypedBuffer* other, When when, bool follows_uses,
                          Work work) const {
  const Stream stream = when.stream.value_or(Stream());
  Backend& backend = core().backend;
  tenure_->begin(stream, follows_uses || !when.stream);
  if (other != nullptr) other->tenure_->begin(stream, follows_uses || !when.stream);
  try {
    work(stream);
  } catch (...) {
    tenure_->note_use(stream);  // Some of it may have been queued.
    throw;
  }
  if (!when.stream) return backend.synchronize(stream);
  tenure_->note_use(stream);
  if (other != nullptr) other->tenure_->note_use(stream);
}

void UntypedBuffer::transmit(std::span<const Transfer> transfers, Stream stream) const {
  core_->transmit(transfers, stream, Checks::all);
  const auto lock = core_->lock.glance();
  for (const Transfer& transfer : transfers) core_->count(transfer);
}

void UntypedBuffer::submit(std::span<const Transfer> transfers, When when) const {
  queue(nullptr, when, false, [&](Stream stream) { transmit(transfers, stream); });
}

void UntypedBuffer::resize(const Shape& interior, When when) {
  if (interior == interior_ || (!core_ && interior.whole().empty())) return;
  static_cast<void>(core());
  UntypedBuffer next(core_, memory(), interior, border_, own_);
  if (!empty() && !next.empty()) {
    const Box common = intersection(layout_.window(), next.layout_.window());
    const Transfer move = between(storage_, layout_, common, next.storage_, next.layout_, common);
    next.queue(this, when, true, [&](Stream stream) { transmit({&move, 1}, stream); });
  }
  swap(next);
}

void UntypedBuffer::assign(const void* data, const Shape& interior, When when) {
  const Index count = interior.whole().size();
  if (interior == interior_ || (!core_ && count == 0)) return upload(data, count, {}, when);
  const std::uint64_t bytes = padded_layout(interior, border_).bytes();
  const auto [room, most] = core().run([&] {
    return std::pair(core_->allocator.pool(memory()).room(),
                     core_->allocator.most_available(memory()));
  });
  const auto offset =
      std::bit_cast<std::uintptr_t>(data) - std::bit_cast<std::uintptr_t>(storage_.data);
  const bool holds_the_data = offset < storage_.bytes;
  const bool would_free_enough = !empty() && tenure_->is_in_budget() && !holds_the_data &&
                                 (bytes <= most || bytes - most <= storage_.bytes);
  const auto replace = [&] {
    UntypedBuffer next(core_, memory(), interior, border_, own_);
    next.upload(data, count, {}, when);
    swap(next);
  };
  if (bytes > room && would_free_enough) reset();
  try {
    replace();
  } catch (const Error& error) {
    if (error.code != ErrorCode::out_of_memory || !would_free_enough || empty()) throw;
    reset();  // The device is full, whatever the budget says.
    replace();
  }
}

void UntypedBuffer::fill(std::span<const std::byte> pattern, const Slices& part, When when) {
  const Box box = locate(part);
  if (box.empty()) return;
  const Fill all{storage_, layout_.offset(box), strided(box, layout_, layout_), pattern};
  queue(nullptr, when, false, [&](Stream stream) { core_->backend.fill(all, stream); });
}

// The layout of the host's dense data for a box.
Layout UntypedBuffer::dense_layout(const Box& box, Index count) const {
  if (count != box.size()) {
    detail::invalid("the host's data has ", count, " elements, but the part of the buffer has ",
                    box.size());
  }
  return Layout(shape_of(layout_.window(), layout_.element_bytes()), box);
}

void UntypedBuffer::upload(const void* data, Index count, const Slices& part, When when) {
  const Box box = locate(part);
  if (count == 0 && box.empty()) return;
  const Layout dense = dense_layout(box, count);
  submit(std::array{between({host(), data, dense.bytes()}, dense, box, storage_, layout_, box)},
         when);
}

void UntypedBuffer::download(void* data, Index count, const Slices& part, When when) const {
  const Box box = locate(part);
  if (count == 0 && box.empty()) return;
  const Layout dense = dense_layout(box, count);
  submit(std::array{between(storage_, layout_, box, {host(), data, dense.bytes()}, dense, box)},
         when);
}

void UntypedBuffer::copy_from(const UntypedBuffer& source, const Slices& from, const Slices& to,
                              When when) {
  const Box from_box = source.locate(from);
  const Box to_box = locate(to);
  if (from_box.empty() && to_box.empty()) return;
  if (from_box.rank() != to_box.rank() || shape_of(from_box, 1) != shape_of(to_box, 1)) {
    detail::invalid("a copy's two parts differ in shape: ", shape_of(from_box, 1).whole(), " and ",
                    shape_of(to_box, 1).whole());
  }
  if (&source == this && overlaps(from_box, to_box)) return move_within(from_box, to_box, when);
  const Transfer copy =
      between(source.storage_, source.layout_, from_box, storage_, layout_, to_box);
  queue(&source, when, false, [&](Stream stream) { transmit({&copy, 1}, stream); });
}

// Slab by slab through a stage, starting at the end that the elements move towards.
void UntypedBuffer::move_within(const Box& from, const Box& to, When when) {
  constexpr Index kSlabBytes = 16 << 20;
  if (from == to) return;
  const Index rows = from[0].size();
  const Index row_bytes = from.size() / rows * layout_.element_bytes();
  const Index slab_rows = std::clamp<Index>(kSlabBytes / row_bytes, 1, rows);
  const Index bytes = slab_rows * row_bytes;
  const bool has_room = core_->run([&] { return core_->allocator.pool(memory()).room() >= bytes; });
  const Memory aside = has_room && core_->topology.link(memory(), memory()) ? memory() : host();
  const UntypedBuffer stage(core_, aside, Shape({bytes}, 1), 0, when.stream.value_or(Stream()));
  const Index slabs = (rows + slab_rows - 1) / slab_rows;
  queue(&stage, when, false, [&](Stream stream) {
    for (Index done = 0; done < slabs; ++done) {
      const Index first = (to[0].begin > from[0].begin ? slabs - 1 - done : done) * slab_rows;
      const Box source = slab_of(from, first, slab_rows);
      const Layout dense = dense_layout(source, source.size());
      transmit(std::array{between(storage_, layout_, source, stage.storage_, dense, source)},
               stream);
      const Box target = slab_of(to, first, slab_rows);
      transmit(std::array{between(stage.storage_, dense, source, storage_, layout_, target)},
               stream);
    }
  });
}

}  // namespace copyplan
