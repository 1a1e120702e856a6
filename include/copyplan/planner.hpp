#pragma once

// Everything in copyplan::planner.

#include "copyplan/planner/directory.hpp"
#include "copyplan/planner/local_array.hpp"
#include "copyplan/planner/planner.hpp"
#include "copyplan/planner/region.hpp"
#include "copyplan/planner/scenario.hpp"
#include "copyplan/planner/verify.hpp"
