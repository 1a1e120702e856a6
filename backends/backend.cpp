#include "copyplan/backends/backend.hpp"

#include <algorithm>

#include "common/borrowed.hpp"
#include "common/fail.hpp"
#include "copyplan/backends/batch.hpp"
#include "fill_source.hpp"
#include "index_lists.hpp"
#include "kept_transfers.hpp"
#include "lattice.hpp"

namespace copyplan {

void Backend::check_storages(std::span<const Transfer> transfers) {
  const Transfer* previous = nullptr;
  for (const Transfer& transfer : transfers) {
    if (previous == nullptr || transfer.from != previous->from) check_storage(transfer.from);
    if (previous == nullptr || transfer.to != previous->to) check_storage(transfer.to);
    if (transfer.indexing && (previous == nullptr || transfer.indexing != previous->indexing)) {
      for (const Indices& list : {transfer.indexing->from.indices, transfer.indexing->to.indices}) {
        if (list.is_on_gpu()) check_storage({list.memory, list.data, list.bytes()});
      }
    }
    previous = &transfer;
  }
}

bool Backend::needs_resolving(std::span<const Transfer> transfers) const {
  const auto is_indexed = [](const Transfer& transfer) { return transfer.indexing.has_value(); };
  return !resolves_indices() && std::ranges::any_of(transfers, is_indexed);
}

void Backend::resolve_and_enqueue(std::span<const Transfer> transfers, Stream stream) {
  if (!needs_resolving(transfers)) return enqueue(transfers, stream);
  const auto fetch = [&](const Transfer& download) {
    enqueue({&download, 1}, stream);
    synchronize(stream);
  };
  const detail::Borrowed<detail::IndexResolver> resolver;
  enqueue(resolver->resolve(transfers, fetch), stream);
}

void Backend::submit(std::span<const Transfer> transfers, Stream stream, Checks checks) {
  if (checks == Checks::none) return resolve_and_enqueue(transfers, stream);
  const detail::Borrowed<Batch> batch;
  transfers = batch->merge(transfers);
  check_storages(transfers);
  resolve_and_enqueue(transfers, stream);
}

std::unique_ptr<Prepared> Backend::prepare(std::span<const Transfer> transfers, Checks checks) {
  const detail::Borrowed<Batch> batch;
  if (checks == Checks::all) {
    transfers = batch->merge(transfers);
    check_storages(transfers);
  }
  return needs_resolving(transfers) ? Backend::record(transfers) : record(transfers);
}

std::unique_ptr<Prepared> Backend::record(std::span<const Transfer> transfers) {
  struct Replay final : Prepared {
    Replay(Backend& owner, std::span<const Transfer> list) : backend(owner), kept(list) {}
    void submit(Stream stream) override { backend.resolve_and_enqueue(kept.get(), stream); }

    Backend& backend;
    detail::KeptTransfers kept;
  };
  return std::make_unique<Replay>(*this, transfers);
}

void Backend::fill(const Fill& fill, Stream stream) {
  if (fill.pattern.size() > Fill::kMaxPattern) {
    detail::fail(ErrorCode::too_large, "a fill's pattern has at most ", Fill::kMaxPattern,
                 " bytes");
  }
  if (fill.pattern.empty() || fill.shape.width() % fill.pattern.size() != 0) {
    detail::invalid("a fill of ", fill.shape.width(), " bytes a run is not a whole number of ",
                    fill.pattern.size(), "-byte patterns");
  }
  if (fill.shape.empty()) return;
  const Transfer region({}, fill.to, 0, fill.offset, fill.shape);
  detail::Lattice(region, detail::Side::destination).check_runs_apart();
  check_storage(fill.to);
  enqueue_fill(fill, stream);
}

void Backend::enqueue_fill(const Fill& fill, Stream stream) {
  const detail::FillSource source(fill);
  submit(source.transfers, stream, Checks::none);
  synchronize(stream);
}

}  // namespace copyplan
