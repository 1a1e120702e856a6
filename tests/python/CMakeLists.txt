# Sets `found` to whether the package is built, and its Python has these modules.
function(copyplan_python_has)
  set(found OFF PARENT_SCOPE)
  if(COPYPLAN_HAS_PYTHON)
    execute_process(
      COMMAND ${Python_EXECUTABLE} -c
              "import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))" ${ARGN}
      RESULT_VARIABLE status)
    if(status EQUAL 0)
      set(found ON PARENT_SCOPE)
    endif()
  endif()
endfunction()

set(settings PYTHONPATH=${PROJECT_BINARY_DIR}/python PYTHONDONTWRITEBYTECODE=1
             HYPOTHESIS_STORAGE_DIRECTORY=${CMAKE_CURRENT_BINARY_DIR}/hypothesis)

# copyplan_python_test(NAME FILE MODULE...). One that lacks a module shows as skipped.
function(copyplan_python_test name file)
  copyplan_python_has(pytest ${ARGN})
  if(found)
    add_test(NAME python_${name} COMMAND ${Python_EXECUTABLE} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/${file})
    set_tests_properties(python_${name} PROPERTIES ENVIRONMENT "${settings}")
  else()
    list(JOIN ARGN " " modules)
    copyplan_skipped_test(python_${name} "it needs Python with nanobind pytest ${modules}")
  endif()
endfunction()

copyplan_python_test(planner test_planner.py numpy)
copyplan_python_test(copy test_copy.py numpy)
copyplan_python_test(reshard test_reshard.py numpy)
copyplan_python_test(properties test_copy_properties.py numpy hypothesis)
copyplan_python_test(torch test_torch.py torch)
copyplan_python_test(examples test_examples.py numpy torch safetensors)

copyplan_python_has(pytest numpy mpi4py)
if(found)  # Its MPI library may be missing.
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import mpi4py; mpi4py.rc.initialize = False; import mpi4py.MPI"
                  RESULT_VARIABLE mpi4py_status ERROR_QUIET)
endif()
if(found AND mpi4py_status EQUAL 0 AND TARGET python_mpi AND COPYPLAN_MPIRUN)
  add_test(NAME python_mpi
           COMMAND ${COPYPLAN_MPIRUN} 3 ${Python_EXECUTABLE} -m mpi4py ${CMAKE_CURRENT_SOURCE_DIR}/across_ranks.py)
  set_tests_properties(python_mpi PROPERTIES TIMEOUT 150
    ENVIRONMENT "${settings};MPIEXEC_TIMEOUT=120;OMPI_MCA_mpi_yield_when_idle=1")
else()
  copyplan_skipped_test(python_mpi "it needs MPI, and Python with nanobind pytest numpy mpi4py")
endif()
