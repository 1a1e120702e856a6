#include "cuda/registration.hpp"

#include <bit>
#include <fstream>

#include "cuda/driver.hpp"

namespace copyplan::cuda {
namespace {

bool has_read_only_page(const Source& memory) {
  const auto first = std::bit_cast<std::uintptr_t>(memory.data);
  std::ifstream maps("/proc/self/maps");  // Its lines begin like "7f00-7f40 r--p".
  maps.imbue(std::locale::classic());
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  char dash = 0;
  std::string rights;
  while (std::getline(maps >> std::hex >> begin >> dash >> end >> std::ws, rights)) {
    if (begin < first + memory.bytes && first < end && rights.starts_with("r-")) return true;
  }
  return false;
}

}  // namespace

void pin(const Source& memory) {
  const cudaError_t status = cudaHostRegister(const_cast<void*>(memory.data), memory.bytes,
                                              cudaHostRegisterPortable | cudaHostRegisterMapped);
  if (worked(status)) return;
  if (status == cudaErrorHostMemoryAlreadyRegistered) {
    detail::invalid("the memory is already pinned");
  }
  // A second try with cudaHostRegisterReadOnly can hang in the driver.
  if (has_read_only_page(memory)) {
    detail::invalid("read-only memory cannot be pinned; copy from it as it is, or map it writable");
  }
  check(status, "pin ", memory.bytes, " bytes of host memory");
}

}  // namespace copyplan::cuda
