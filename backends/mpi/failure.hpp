#pragma once

#include <exception>
#include <optional>

#include "copyplan/planner/error.hpp"

namespace copyplan::mpi {

/// The first thing that went wrong on this rank. It is kept, not thrown, because the other ranks
/// still wait for this one.
class Failure {
 public:
  template <class Work>
  void attempt(Work work) {
    try {
      work();
    } catch (const Error& thrown) {
      keep(thrown);
    } catch (const std::bad_alloc&) {
      keep({ErrorCode::out_of_memory, "the heap is full"});
    } catch (const std::exception& thrown) {
      keep({ErrorCode::backend_failure, thrown.what()});
    }
  }

  std::optional<Error> error;

 private:
  void keep(const Error& thrown) {
    if (!error) error = thrown;
  }
};

}  // namespace copyplan::mpi
