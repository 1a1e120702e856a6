#pragma once

#include "cuda/machine.hpp"

namespace copyplan::cuda {

/// Queues a fill of memory that a kernel on the queue's device addresses as `base`.
void fill_on_device(Machine& machine, const Fill& fill, Address base, const Queue& queue);

}  // namespace copyplan::cuda
