#include "envelope.hpp"

#include <utility>

#include "communicator.hpp"

namespace copyplan::mpi {
namespace {

void* address_of(const Transfer& transfer, Side side, const Block& block) {
  return side == Side::source ? const_cast<std::byte*>(transfer.source(block.from))
                              : transfer.target(block.to);
}

// The members of one struct datatype, at absolute addresses.
class Members {
 public:
  Members() = default;
  Members(const Members&) = delete;
  Members& operator=(const Members&) = delete;
  ~Members() {
    for (MPI_Datatype& type : owned_) MPI_Type_free(&type);
  }

  void add(void* first, const Strided& shape, Side side) {
    auto count = static_cast<int>(shape.width());
    MPI_Datatype type = MPI_BYTE;
    for (const Axis& axis : shape.axes()) {
      check(MPI_Type_create_hvector(static_cast<int>(axis.count), count,
                                    side == Side::source ? axis.from : axis.to, type, &type),
            "describe a strided message");
      owned_.push_back(type);
      count = 1;
    }
    counts_.push_back(count);
    types_.push_back(type);
    MPI_Get_address(first, &addresses_.emplace_back());
  }

  [[nodiscard]] MPI_Datatype commit() const {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    check(MPI_Type_create_struct(static_cast<int>(types_.size()), counts_.data(), addresses_.data(),
                                 types_.data(), &type),
          "describe a message");
    check(MPI_Type_commit(&type), "commit a datatype");
    return type;
  }

 private:
  std::vector<int> counts_;
  std::vector<MPI_Aint> addresses_;
  std::vector<MPI_Datatype> types_;
  std::vector<MPI_Datatype> owned_;
};

}  // namespace

Envelope::Envelope(std::span<const Transfer> transfers, Side side) {
  if (is_contiguous(transfers)) {
    const Transfer& only = transfers.front();
    data = address_of(only, side, first_block(only));
    count = static_cast<int>(only.bytes());
    return;
  }
  Members members;
  for (const Transfer& transfer : transfers) {
    for (const Block& block : transfer.blocks) {
      members.add(address_of(transfer, side, block), Strided(block.bytes), side);
    }
    if (transfer.is_list()) continue;
    members.add(address_of(transfer, side, first_block(transfer)), transfer.shape, side);
  }
  data = MPI_BOTTOM;
  type = members.commit();
}

Envelope::Envelope(Envelope&& other) noexcept
    : data(other.data), count(other.count), type(std::exchange(other.type, MPI_BYTE)) {}

Envelope::~Envelope() {
  if (type != MPI_BYTE && is_running()) MPI_Type_free(&type);
}

}  // namespace copyplan::mpi
