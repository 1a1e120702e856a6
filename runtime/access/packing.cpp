#include "access/packing.hpp"

#include "access/opening.hpp"
#include "common/fail.hpp"
#include "core.hpp"

namespace copyplan::detail::inline runtime {

// Calls `see(box, shift)` for each listed range of rows. `shift` leads from an index along the
// first axis to its packed position, by wrapping around if that is lower.
template <class See>
void Packing::for_each_row(See see) const {
  Box box = array_.whole();
  Index position = 0;
  for (const Range rows : rows_.ranges()) {
    box[0] = rows;
    see(box, position - rows.begin);
    position += rows.size();
  }
}

Packing::Packing(ArrayState& array, Memory memory, Packed rows, bool writes)
    : array_(array), core_(*array.core), memory_(memory), rows_(std::move(rows)) {
  const Shape& shape = array.directory.shape();
  std::array<Index, kMaxRank> extents{};
  for (std::size_t axis = 1; axis < shape.rank(); ++axis) extents[axis] = shape.whole()[axis].end;
  std::vector<Range> axes;
  axes.reserve(rows_.ranges().size() * shape.rank());
  for_each_row([&](const Box& box, Index /*shift*/) {
    axes.insert(axes.end(), &box[0], &box[0] + shape.rank());
    extents[0] = std::min(extents[0] + std::min(box[0].size(), kByteLimit - 1), kByteLimit);
  });
  region_ = checked_region(array, BoxSpan(axes.data(), rows_.ranges().size(), shape.rank()));
  layout_ = Layout(Shape(std::span(extents).first(shape.rank()), shape.element_bytes()));
  if (writes && region_.elements() != layout_.window().size())
    invalid("a packed access that writes ", array.quoted(), " lists a row more than once");
}

Touch Packing::touch(bool reads, bool writes) const {
  const std::shared_ptr<Resident>& resident = storage_->main();
  return {resident, Region(resident->window()), reads, writes};
}

void Packing::allocate(std::uint64_t stream_id) {
  storage_ = core_.allocator.make_scratch(memory_, layout_.bytes(),
                                          memory_.is_gpu ? stream_id : kNoStream);
}

void Packing::add(Exchanges& exchanges, const std::shared_ptr<Resident>& resident, const Box& box,
                  Index shift, bool is_gather) const {
  Exchange& exchange = exchanges[resident->id];
  if (!exchange.resident) exchange.resident = resident;
  exchange.boxes.push_back(box);
  Box packed_box = box;
  packed_box[0] = {box[0].begin + shift, box[0].end + shift};
  const Placement& replica = resident->placement;
  const Storage& packed = storage_->lease->storage;
  const Index in_replica = replica.layout.offset(box);
  const Index in_packed = layout_.offset(packed_box);
  const Strided shape = strided(box, replica.layout, layout_);
  if (shape.dims() == 1) {
    exchange.blocks.push_back(is_gather ? Block{in_replica, in_packed, shape.width()}
                                        : Block{in_packed, in_replica, shape.width()});
  } else if (is_gather) {
    exchange.strided.emplace_back(replica.storage, packed, in_replica, in_packed, shape);
  } else {
    exchange.strided.emplace_back(packed, replica.storage, in_packed, in_replica, shape.reversed());
  }
}

void Packing::find_targets() {
  const auto add_target = [&](Allocation& target, const Box& box, Index shift) {
    if (!targets_.contains(target.main()->id))
      target_pins_.push_back(core_.allocator.pin(target.self));
    add(targets_, target.main(), box, shift, false);
  };
  Allocation* const near = array_.placed[memory_].find(
      region_.bounds(),
      [&](const Allocation& there) { return covers(there.frame.inside, region_.bounds()); });
  if (near != nullptr && core_.topology.link(memory_, memory_)) {
    for_each_row([&](const Box& box, Index shift) { add_target(*near, box, shift); });
    return;
  }
  const Memory far =
      core_.topology.link(memory_, array_.home_memory()) ? array_.home_memory() : host();
  if (!core_.topology.link(memory_, far))
    fail(ErrorCode::no_route, "packed rows of ", array_.quoted(), " cannot leave ", memory_);
  if (far == host()) core_.allocator.make_on_host(array_, region_);
  for_each_row([&](const Box& box, Index shift) {
    Allocator::divide(array_, far, box, [&](Allocation& target, const Box& part) {
      add_target(target, part, shift);
    });
  });
}

// Each cell comes from the holder with the fastest link. Returns the cells whose holders have none.
Region Packing::find_sources(Exchanges& sources) const {
  std::vector<Box> stranded;
  Index row_shift = 0;
  const Directory::CellVisitor choose = [&](const Box& cell, std::span<const ReplicaId> holders) {
    if (holders.empty()) refuse_uninitialized(array_, cell);
    const auto speed = [&](ReplicaId id) {
      const std::optional<Link> link = core_.topology.link(array_.residents[id]->memory(), memory_);
      return link ? link->gb_per_s : 0;
    };
    const ReplicaId best = std::ranges::max(holders, {}, speed);
    if (speed(best) == 0) return stranded.push_back(cell);
    add(sources, array_.residents[best], cell, row_shift, true);
  };
  for_each_row([&](const Box& box, Index shift) {
    row_shift = shift;
    array_.directory.for_each_cell(box, choose);
  });
  return region_of(stranded);
}

void Packing::submit(const Exchanges& exchanges, Work& work, Stream stream, bool is_gather) {
  const Storage& packed = storage_->lease->storage;
  std::vector<Transfer> transfers;
  for (const auto& [id, exchange] : exchanges) {
    transfers.insert(transfers.end(), exchange.strided.begin(), exchange.strided.end());
    if (exchange.blocks.empty()) continue;
    const Storage& replica = exchange.resident->placement.storage;
    transfers.emplace_back(is_gather ? replica : packed, is_gather ? packed : replica,
                           std::span(exchange.blocks));
  }
  const auto count = [&](bool /*is_disturbed*/) {
    for (const Transfer& transfer : transfers) core_.count(transfer);
  };
  core_.submit(work, stream, [&] { core_.transmit(transfers, stream); }, count);
}

void Packing::gather(Stream stream) {
  while (core_.submissions.wait_for(array_, region_) || core_.submissions.wait_for(stream)) {
  }
  Exchanges sources;
  if (const Region stranded = find_sources(sources); !stranded.empty()) {
    core_.fetch_now_or_restart({&array_, core_.allocator.needs_in(array_, host(), stranded)});
    sources.clear();
    if (!find_sources(sources).empty())
      fail(ErrorCode::no_route, "packed rows of ", array_.quoted(), " cannot reach ", memory_);
  }
  Work work{{touch(false, true)}};
  for (const auto& [id, source] : sources) {
    const Region region = sources.size() == 1 ? region_ : region_of(source.boxes);
    work.touches.push_back({source.resident, region, true, false});
  }
  submit(sources, work, stream, true);
}

void Packing::scatter(Stream stream, bool has_failed) {
  core_.submissions.wait_for(stream);
  std::vector<Touch> arrivals;
  insist([&] {
    arrivals.clear();
    for (const auto& [id, target] : targets_) {
      const Region region = targets_.size() == 1 ? region_ : region_of(target.boxes);
      arrivals.push_back({target.resident, region, false, true});
      note_written(*target.resident, region);
    }
  });
  if (has_failed) return take_spoilt(arrivals);
  try {
    Work work{arrivals};
    work.touches.push_back(touch(true, false));
    submit(targets_, work, stream, false);
  } catch (...) {
    take_spoilt(arrivals);
  }
}

}  // namespace copyplan::detail::inline runtime
