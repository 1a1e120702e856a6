// The conformance suite's cases for strided and indexed transfers.

#include "kit/cases.hpp"
#include "kit/views.hpp"

namespace copyplan::testing {
namespace {

Storage part_of(const Storage& all, std::uint64_t part, std::uint64_t parts) {
  const std::uint64_t bytes = all.bytes / parts;
  return {all.memory, static_cast<std::byte*>(all.data) + part * bytes, bytes};
}

// A table of as many items as fit, with a list of `count` of them in some memory.
Table random_table(Rig& rig, const Ends& ends, Index item_bytes, Index room, Index count) {
  const Table table{room / item_bytes, static_cast<Stride>(item_bytes)};
  const RandomIndices list(rig.random, count, table.items);
  const Memory memory = rig.random.percent(50) ? host() : ends.busier();
  const Storage placed = rig.add_copy(memory, std::as_bytes(std::span(list.words)));
  return {table.items, table.stride, list.on(memory, placed.data), list.wraps};
}

}  // namespace

void copies_views(Rig& rig, const Ends& ends) {
  constexpr std::uint64_t kRoom = 256 << 10;
  const Storage from = ends.source(rig, kRoom);
  const Storage to = ends.target(rig, kRoom);
  const Stream stream = ends.stream(rig);
  for (const std::uint64_t parts : {1U, 1U, 2U, 64U}) {
    std::vector<Transfer> transfers;
    for (std::uint64_t part = 0; part < std::min<std::uint64_t>(parts, 12); ++part) {
      transfers.push_back(Views(rig.random, kRoom / parts).between(from, part_of(to, part, parts)));
    }
    rig.submit(transfers, stream, parts == 2 ? Checks::none : Checks::all);
    rig.check();
  }
}

void fills_views(Rig& rig, const Ends& ends) {
  const Storage to = ends.target(rig, 64 << 10);
  const Stream stream = ends.stream(rig);
  for (unsigned i = 0; i < 6; ++i) {
    const Views views(rig.random, i == 0 ? to.bytes : 4096);
    std::vector<std::byte> pattern(rig.random.percent(50) ? views.shape.width() : 1);
    rig.random.fill(pattern);
    const Fill fill{to, views.target.offset, views.shape, pattern};
    rig.backend.fill(fill, stream);
    rig.expect(fill);
    rig.check();
  }
}

// Gathers, scatters and both, for one tensor or for several that share the lists.
void moves_indexed_items(Rig& rig, const Ends& ends) {
  constexpr std::uint64_t kRoom = 256 << 10;
  const Storage from = ends.source(rig, kRoom);
  const Storage to = ends.target(rig, kRoom);
  const Stream stream = ends.stream(rig);
  for (unsigned round = 0; round < 6; ++round) {
    const auto layers = rig.random.pick<Index>({1, 1, 4});
    const Index room = kRoom / layers;
    Views item(rig.random, rig.random.pick<Index>({64, 64, 1024, room / 4}));
    if (rig.random.percent(40)) {
      item.shape = Strided(rig.random.pick<Index>({4, 7, 64, 100, 4096}));
      item.source = {{}, 0, item.shape.width()};
      item.target = item.source;
    }
    const Index fitting = room / std::max(item.source.bytes, item.target.bytes);
    const Index count = rig.random.between(1, std::min<Index>(fitting, 3000));
    Table source = random_table(rig, ends, item.source.bytes, room, count);
    Table target = random_table(rig, ends, item.target.bytes, room, count);
    if (round % 3 == 0) source.indices = {};
    if (round % 3 == 1) target.indices = {};
    std::vector<Transfer> transfers;
    for (Index layer = 0; layer < layers; ++layer) {
      transfers.emplace_back(part_of(from, layer, layers), part_of(to, layers - 1 - layer, layers),
                             item.source.offset, item.target.offset, item.shape, source, target);
    }
    const std::unique_ptr<Prepared> prepared = round < 4 ? nullptr : rig.backend.prepare(transfers);
    if (prepared) {
      prepared->submit(stream);
    } else {
      rig.backend.submit(transfers, stream, round == 2 ? Checks::none : Checks::all);
    }
    rig.expect(transfers);
    rig.check();
  }
}

// The rows that are in range hold what they would be given, so it is right to move them or not.
void reports_indices_out_of_range(Rig& rig, const Ends& ends) {
  constexpr Index kRow = 64;
  const Storage from = ends.source(rig, 8 * kRow);
  const Storage to = ends.target(rig, 8 * kRow);
  const Stream stream = ends.stream(rig);
  rig.submit({from, to, Block{0, 0, 2 * kRow}}, stream);
  const std::array<std::int32_t, 3> fine{0, 3, 1};
  for (const Memory memory : {host(), ends.busier()}) {
    for (const std::int32_t bad : {4, -1}) {
      const std::array<std::int32_t, 3> list{0, bad, 1};
      const Storage placed = rig.add_copy(memory, std::as_bytes(std::span(list)));
      const Indices wrong(memory, placed.data, list.size(), Indices::Type::int32);
      const bool is_source = rig.random.percent(50);
      const Transfer transfer =
          Transfer::rows(part_of(from, 0, 2), part_of(to, 0, 2), kRow,
                         is_source ? wrong : Indices(fine), is_source ? Indices(fine) : wrong);
      require_refusal(ErrorCode::invalid_argument, [&] {
        rig.backend.submit(transfer, stream);
        bad < 0 ? rig.backend.fence(stream).wait() : rig.backend.synchronize(stream);
      });
      rig.check();
    }
  }
}

}  // namespace copyplan::testing
