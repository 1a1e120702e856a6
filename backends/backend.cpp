#include "copyplan/backends/backend.hpp"

#include "bounds.hpp"
#include "copyplan/backends/batch.hpp"
#include "fill_source.hpp"
#include "kept_transfers.hpp"
#include "lattice.hpp"

namespace copyplan {
namespace {

// Lends this thread's batch for one call. A backend that submits to another from inside its own
// `enqueue` gets the next one.
class BorrowedBatch {
 public:
  BorrowedBatch() : index_(stack().used) {
    if (index_ == stack().batches.size()) stack().batches.emplace_back();
    ++stack().used;
  }
  BorrowedBatch(const BorrowedBatch&) = delete;
  BorrowedBatch& operator=(const BorrowedBatch&) = delete;
  ~BorrowedBatch() { --stack().used; }

  Batch* operator->() const { return &stack().batches[index_]; }

 private:
  struct Stack {
    std::vector<Batch> batches;
    std::size_t used = 0;
  };
  static Stack& stack() {
    thread_local Stack stack;
    return stack;
  }

  std::size_t index_;
};

}  // namespace

void Backend::check_storages(std::span<const Transfer> transfers) {
  const Transfer* previous = nullptr;
  for (const Transfer& transfer : transfers) {
    if (previous == nullptr || transfer.from != previous->from) check_storage(transfer.from);
    if (previous == nullptr || transfer.to != previous->to) check_storage(transfer.to);
    previous = &transfer;
  }
}

void Backend::submit(std::span<const Transfer> transfers, Stream stream, Checks checks) {
  if (checks == Checks::none) return enqueue(transfers, stream);
  const BorrowedBatch batch;
  transfers = batch->merge(transfers);
  check_storages(transfers);
  enqueue(transfers, stream);
}

std::unique_ptr<Prepared> Backend::prepare(std::span<const Transfer> transfers, Checks checks) {
  if (checks == Checks::none) return record(transfers);
  const BorrowedBatch batch;
  transfers = batch->merge(transfers);
  check_storages(transfers);
  return record(transfers);
}

std::unique_ptr<Prepared> Backend::record(std::span<const Transfer> transfers) {
  struct Replay final : Prepared {
    Replay(Backend& owner, std::span<const Transfer> list) : backend(owner), kept(list) {}
    void submit(Stream stream) override { backend.enqueue(kept.get(), stream); }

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
  detail::Lattice(fill.to, fill.offset, fill.shape, &Axis::to).check_runs_apart();
  check_storage(fill.to);
  enqueue_fill(fill, stream);
}

void Backend::enqueue_fill(const Fill& fill, Stream stream) {
  const detail::FillSource source(fill);
  submit(source.transfer, stream, Checks::none);
  synchronize(stream);
}

}  // namespace copyplan
