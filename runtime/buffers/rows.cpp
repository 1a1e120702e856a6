#include "copyplan/runtime/rows.hpp"

#include <algorithm>

#include "common/fail.hpp"

namespace copyplan {

UntypedRows::UntypedRows(const Runtime& runtime, Memory memory, std::vector<Index> lengths,
                         Index element_bytes)
    : lengths_(std::move(lengths)), element_bytes_(element_bytes) {
  // The table comes first. Rows are aligned for any element, and for the widest loads.
  const Index alignment = std::clamp<Index>(Index{1} << std::countr_zero(element_bytes), 16, 256);
  std::vector<Index> offsets;
  Index bytes = sizeof(void*) * lengths_.size();
  for (const Index length : lengths_) {
    offsets.push_back((bytes + alignment - 1) / alignment * alignment);
    bytes = Shape({offsets.back() + Shape({length}, element_bytes).bytes()}, 1).bytes();
  }
  UntypedBuffer::operator=(UntypedBuffer(runtime, memory, Shape({bytes}, 1), 0));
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
