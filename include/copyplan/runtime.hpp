#pragma once

// Everything in copyplan::runtime.

#include "copyplan/runtime/array.hpp"
#include "copyplan/runtime/buffer.hpp"
#include "copyplan/runtime/rows.hpp"
