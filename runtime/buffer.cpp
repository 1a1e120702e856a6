#include "allocator.hpp"
#include "common/fail.hpp"
#include "copyplan/runtime/rows.hpp"

namespace copyplan {
namespace {

constexpr Index kRowAlignment = 256;

Index round_up(Index bytes, Index step) { return (bytes + step - 1) / step * step; }

Shape shape_of(const Box& box, Index element_bytes, Index margin = 0) {
  std::array<Index, kMaxRank> extents{};
  for (std::size_t axis = 0; axis < box.rank(); ++axis)
    extents.at(axis) = box[axis].size() + 2 * std::min(margin, kByteLimit / 2);
  return {std::span(extents).first(box.rank()), element_bytes};
}

Layout padded_layout(const Shape& interior, Index border) {
  const Index element = interior.element_bytes();
  const Shape outer = shape_of(interior.whole(), element, interior.whole().empty() ? 0 : border);
  const Index row = outer.whole()[outer.rank() - 1].end * element;
  return Layout(outer, {}, {.row = outer.rank() == 1 ? 0 : round_up(row, kRowAlignment)});
}

// Between two boxes of one shape.
Transfer between(const Source& from, const Layout& from_layout, const Box& from_box,
                 const Storage& to, const Layout& to_layout, const Box& to_box) {
  return {from, to, from_layout.offset(from_box), to_layout.offset(to_box),
          strided(from_box, from_layout, to_layout)};
}

}  // namespace

UntypedBuffer::UntypedBuffer(const Runtime& runtime, Memory memory, const Shape& interior,
                             Index border)
    : core_(runtime.core()),
      interior_(interior),
      border_(border),
      layout_(padded_layout(interior, border)) {
  storage_ = core_->run([&] { return core_->allocator->allocate(memory, layout_.bytes()); });
}

UntypedBuffer::UntypedBuffer(const Runtime& runtime, Memory memory, const Shape& shape, void* data,
                             std::function<void(void*)> deleter)
    : core_(runtime.core()),
      storage_{memory, data, shape.bytes()},
      interior_(shape),
      layout_(shape),
      deleter_(std::move(deleter)) {
  if (data == nullptr && !empty()) detail::invalid("a buffer cannot adopt a null pointer");
}

void UntypedBuffer::swap(UntypedBuffer& other) noexcept {
  std::swap(core_, other.core_);
  std::swap(storage_, other.storage_);
  std::swap(interior_, other.interior_);
  std::swap(border_, other.border_);
  std::swap(layout_, other.layout_);
  std::swap(deleter_, other.deleter_);
  std::swap(uses_, other.uses_);
}

detail::Core& UntypedBuffer::core() const {
  if (!core_) detail::invalid("the buffer has no runtime: it was made without one, or moved from");
  return *core_;
}

void* UntypedBuffer::release() {
  void* const data = storage_.data;
  if (data != nullptr) let_go();
  return data;
}

// Leaves the buffer empty. Returns the deleter, if its memory was adopted.
std::function<void(void*)> UntypedBuffer::let_go() noexcept {
  for (const Use& use : std::exchange(uses_, {})) detail::has_passed_well(use.fence);
  if (!deleter_) {
    const auto lock = core_->lock.glance();
    core_->allocator->disown(storage_);
  }
  const std::array<Index, kMaxRank> none{};
  interior_ = Shape(std::span(none).first(interior_.rank()), interior_.element_bytes());
  layout_ = Layout(interior_);
  storage_ = {memory()};
  return std::exchange(deleter_, nullptr);
}

void UntypedBuffer::reset() noexcept {
  const Storage old = storage_;
  if (old.data == nullptr || core_->is_inherited()) return;
  if (!deleter_) core_->backend.deallocate(old);
  if (const std::function<void(void*)> deleter = let_go()) deleter(old.data);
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

// A captured call runs when its graph does, which only the caller knows.
void UntypedBuffer::note_use(Stream stream) const {
  Backend& backend = core_->backend;
  if (backend.is_capturing(stream)) return;
  Use use{backend.stream_id(stream), backend.fence_since(stream, backend.position(stream))};
  const auto lock = core_->lock.glance();
  std::erase_if(uses_, [&](const Use& old) { return old.stream == use.stream; });
  if (uses_.size() == uses_.capacity())
    std::erase_if(uses_, [](const Use& old) { return old.fence.ready(); });
  uses_.push_back(std::move(use));
}

void UntypedBuffer::follow_uses(Stream stream) const {
  const auto lock = core().lock.glance();
  for (const Use& use : uses_) core_->backend.wait(stream, use.fence);
}

void UntypedBuffer::begin(When when) const {
  if (!when.stream) follow_uses({});
}

void UntypedBuffer::finish(When when) const {
  when.stream ? note_use(*when.stream) : core_->backend.synchronize({});
}

void UntypedBuffer::submit(std::span<const Transfer> transfers, When when) const {
  begin(when);
  core().backend.submit(transfers, when.stream.value_or(Stream()));
  finish(when);
  const auto lock = core_->lock.glance();
  for (const Transfer& transfer : transfers) {
    LinkCounters& link = core_->counters[{transfer.from.memory, transfer.to.memory}];
    ++link.copies;
    link.bytes += transfer.bytes();
  }
}

void UntypedBuffer::resize(const Shape& interior, When when, bool keeps_contents) {
  if (interior == interior_ || (!core_ && interior.whole().empty())) return;
  UntypedBuffer next;
  next.core_ = core_;
  next.interior_ = interior;
  next.border_ = border_;
  next.layout_ = padded_layout(interior, border_);
  next.storage_ =
      core().run([&] { return core_->allocator->allocate(memory(), next.layout_.bytes()); });
  if (keeps_contents && !empty() && !next.empty()) {
    const Box common = intersection(layout_.window(), next.layout_.window());
    if (when.stream) follow_uses(*when.stream);
    submit(std::array{between(storage_, layout_, common, next.storage_, next.layout_, common)},
           when);
    if (when.stream) next.note_use(*when.stream);
  }
  swap(next);
}

void UntypedBuffer::fill(std::span<const std::byte> pattern, const Slices& part, When when) {
  const Box box = locate(part);
  if (box.empty()) return;
  const Strided shape = strided(box, layout_, layout_);
  begin(when);
  core().backend.fill({storage_, layout_.offset(box), shape, pattern},
                      when.stream.value_or(Stream()));
  finish(when);
}

// The upload.
Transfer UntypedBuffer::with_host(const void* data, Index count, const Slices& part) const {
  const Box box = locate(part);
  if (count != box.size())
    detail::invalid("the host's data has ", count, " elements, but the part of the buffer has ",
                    box.size());
  if (box.empty()) return {};
  const Layout dense(shape_of(layout_.window(), layout_.element_bytes()), box);
  return between({host(), data, dense.bytes()}, dense, box, storage_, layout_, box);
}

void UntypedBuffer::upload(const void* data, Index count, const Slices& part, When when) {
  const Transfer up = with_host(data, count, part);
  if (count > 0) submit({&up, 1}, when);
}

void UntypedBuffer::download(void* data, Index count, const Slices& part, When when) const {
  const Transfer up = with_host(data, count, part);
  const Transfer down(storage_, {host(), data, up.from.bytes}, up.to_offset, 0,
                      up.shape.reversed());
  if (count > 0) submit({&down, 1}, when);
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
  source.begin(when);
  submit(std::array{between(source.storage_, source.layout_, from_box, storage_, layout_, to_box)},
         when);
  if (when.stream) source.note_use(*when.stream);
}

UntypedRows::UntypedRows(const Runtime& runtime, Memory memory, std::vector<Index> lengths,
                         Index element_bytes)
    : lengths_(std::move(lengths)), element_bytes_(element_bytes) {
  // The table comes first. Rows are aligned for any element, and for the widest loads.
  const Index alignment = std::clamp<Index>(element_bytes & (0 - element_bytes), 16, kRowAlignment);
  std::vector<Index> offsets;
  Index bytes = sizeof(void*) * lengths_.size();
  for (const Index length : lengths_) {
    offsets.push_back(round_up(bytes, alignment));
    bytes = Shape({offsets.back() + Shape({length}, element_bytes).bytes()}, 1).bytes();
  }
  UntypedBuffer::operator=({runtime, memory, Shape({bytes}, 1), 0});
  for (const Index offset : offsets) rows_.push_back(static_cast<std::byte*>(table()) + offset);
  const Index table_bytes = sizeof(void*) * rows_.size();
  upload(rows_.data(), table_bytes, {{{0, table_bytes}}}, {});
}

void UntypedRows::move(std::span<const HostRow> rows, bool is_upload, When when) const {
  if (rows.size() != size())
    detail::invalid("the host has ", rows.size(), " rows, but the buffer has ", size());
  std::vector<Transfer> transfers;
  for (std::size_t i = 0; i < size(); ++i) {
    if (rows[i].length != lengths_[i]) {
      detail::invalid("row ", i, " has ", rows[i].length, " elements on the host, but ",
                      lengths_[i], " in the buffer");
    }
    const Storage on_host{host(), const_cast<void*>(rows[i].data), lengths_[i] * element_bytes_};
    const auto at =
        static_cast<Index>(static_cast<std::byte*>(rows_[i]) - static_cast<std::byte*>(table()));
    if (on_host.bytes == 0) continue;
    transfers.push_back(is_upload ? Transfer(on_host, storage(), Block{0, at, on_host.bytes})
                                  : Transfer(storage(), on_host, Block{at, 0, on_host.bytes}));
  }
  if (!transfers.empty()) submit(transfers, when);
}

}  // namespace copyplan
