#pragma once

// C's descriptions of transfers as those of C++.

#include <cstddef>
#include <vector>

#include "copyplan/backends/transfer.hpp"
#include "values.hpp"

namespace copyplan::capi {

// Backends read the caller's blocks where they lie.
static_assert(sizeof(copyplan_block) == sizeof(Block) &&
              offsetof(copyplan_block, from) == offsetof(Block, from) &&
              offsetof(copyplan_block, to) == offsetof(Block, to));

inline Storage storage_of(const copyplan_storage& storage) {
  return {from_c(storage.memory), storage.data, storage.bytes};
}

inline Strided shape_of(const copyplan_shape& shape) {
  if (shape.width == 0) detail::invalid("a shape names nothing: its `width` is zero");
  if (shape.axis_count > Strided::kMaxAxes) {
    detail::fail(ErrorCode::too_large, "a shape has at most 8 axes, not ", shape.axis_count);
  }
  Strided strided(shape.width);
  for (const copyplan_axis& axis : std::span(shape.axes).first(shape.axis_count)) {
    strided.repeat({axis.count, axis.from, axis.to});
  }
  return strided;
}

inline Table table_of(const copyplan_table& table, std::uint64_t count) {
  const auto type = enumerator<Indices::Type::uint64>(table.index_type, "index_type");
  if (type == Indices::Type::none) {
    if (table.indices != nullptr) detail::invalid("a table has `indices`, but no `index_type`");
    return {table.items, table.stride};
  }
  return {
      table.items, table.stride, {from_c(table.memory), table.indices, count, type}, table.wraps};
}

inline void append(std::vector<Transfer>& transfers, const copyplan_transfer& transfer) {
  const Storage from = storage_of(transfer.from);
  const Storage to = storage_of(transfer.to);
  const std::span blocks = given(transfer.blocks, transfer.block_count, "blocks");
  const copyplan_strided* const shape = transfer.strided;
  if (blocks.empty() && (shape == nullptr || shape->width == 0)) {
    detail::invalid("a transfer names nothing: it needs `blocks`, or a `strided` with a `width`");
  }
  if (!blocks.empty()) {
    transfers.emplace_back(from, to,
                           std::span(reinterpret_cast<const Block*>(blocks.data()), blocks.size()));
  }
  if (shape != nullptr) {
    const Extent extent{shape->width, std::max<Index>(shape->rows, 1),
                        std::max<Index>(shape->planes, 1)};
    transfers.emplace_back(from, to, shape->from_offset, shape->to_offset,
                           Strided(extent, from_c(shape->from_pitch), from_c(shape->to_pitch)));
  }
}

inline void append(std::vector<Transfer>& transfers, const copyplan_tensor_transfer& tensor) {
  const Storage from = storage_of(tensor.from);
  const Storage to = storage_of(tensor.to);
  const copyplan_shape& shape = tensor.shape;
  const Table source = table_of(tensor.from_table, tensor.index_count);
  const Table target = table_of(tensor.to_table, tensor.index_count);
  if (tensor.index_count == 0 && !source.indices.exists() && !target.indices.exists()) {
    transfers.emplace_back(from, to, shape.from_offset, shape.to_offset, shape_of(shape));
  } else {
    transfers.emplace_back(from, to, shape.from_offset, shape.to_offset, shape_of(shape), source,
                           target);
  }
}

inline void read(const copyplan_submission& submission, std::vector<Transfer>& transfers) {
  transfers.clear();
  for (const auto& transfer : given(submission.transfers, submission.transfer_count, "transfers")) {
    append(transfers, transfer);
  }
  for (const auto& tensor : given(submission.tensors, submission.tensor_count, "tensors")) {
    append(transfers, tensor);
  }
}

}  // namespace copyplan::capi
