#include <Python.h>

#include "copyplan/backends/mpi.hpp"
#include "ranks.hpp"

namespace copyplan::python {
namespace {

class MpiRanks final : public Ranks {
 public:
  MpiRanks(int communicator, Backend& local) : backend_(MPI_Comm_f2c(communicator), local) {}

  [[nodiscard]] Topology topology() const override { return backend_.topology(); }

  void prepare(std::span<const Array> arrays) override {
    std::vector<std::vector<MpiPlacement>> placements;
    std::vector<MpiArray> parts;
    for (const Array& array : arrays) {
      std::vector<MpiPlacement>& own = placements.emplace_back();
      for (const auto& [rank, layout, storage] : array.placements) {
        own.push_back({rank, layout, storage});
      }
      for (const Schedule& schedule : array.schedules) parts.push_back({schedule, own});
    }
    exchange_ = backend_.prepare_together(parts);
  }

  void run(Stream stream) override { exchange_->run(stream); }

 private:
  MpiBackend backend_;
  std::optional<MpiExchange> exchange_;
};

std::string version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  return text.data();
}

std::unique_ptr<Ranks> join(int communicator, Backend& local) {
  return std::make_unique<MpiRanks>(communicator, local);
}

}  // namespace
}  // namespace copyplan::python

PyMODINIT_FUNC PyInit__mpi() {
  using namespace copyplan::python;
  static MpiLibrary library{&version, &join};
  static PyModuleDef definition{PyModuleDef_HEAD_INIT,
                                "_mpi",
                                "copyplan's MPI backend.",
                                -1,
                                nullptr,
                                nullptr,
                                nullptr,
                                nullptr,
                                nullptr};
  PyObject* const module = PyModule_Create(&definition);
  if (module == nullptr) return nullptr;
  PyObject* const capsule = PyCapsule_New(&library, MpiLibrary::kCapsuleName, nullptr);
  const int status = PyModule_AddObjectRef(module, "library", capsule);
  Py_XDECREF(capsule);
  if (status != 0) Py_DECREF(module);
  return status == 0 ? module : nullptr;
}
