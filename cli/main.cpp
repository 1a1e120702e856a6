#include <iostream>
#include "copyplan/dryrun/dump.hpp"
#include "copyplan/dryrun/scenario_file.hpp"
int main(int, char** argv) {
  return copyplan::dump(copyplan::read_scenario(argv[2]), copyplan::Format::json, std::cout) ? 1
                                                                                             : 0;
}
