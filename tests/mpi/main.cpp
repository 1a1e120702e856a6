#define DOCTEST_CONFIG_IMPLEMENT
#include "line.hpp"

namespace copyplan {

std::vector<Sent>& sent() {
  static std::vector<Sent> messages;
  return messages;
}

int& reductions() {
  static int count = 0;
  return count;
}

}  // namespace copyplan

extern "C" int MPI_Isend(const void* data, int count, MPI_Datatype type, int peer, int tag,
                         MPI_Comm communicator, MPI_Request* request) {
  int each = 0;
  MPI_Type_size(type, &each);
  copyplan::sent().push_back({peer, data, static_cast<copyplan::Index>(count * each)});
  return PMPI_Isend(data, count, type, peer, tag, communicator, request);
}

extern "C" int MPI_Allreduce(const void* from, void* to, int count, MPI_Datatype type,
                             MPI_Op operation, MPI_Comm communicator) {
  ++copyplan::reductions();
  return PMPI_Allreduce(from, to, count, type, operation, communicator);
}

extern "C" int MPI_Iallreduce(const void* from, void* to, int count, MPI_Datatype type,
                              MPI_Op operation, MPI_Comm communicator, MPI_Request* request) {
  ++copyplan::reductions();
  return PMPI_Iallreduce(from, to, count, type, operation, communicator, request);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int status = doctest::Context(argc, argv).run();
  MPI_Finalize();
  return status;
}
