# Quick to compile: little optimisation, and the JSON library once for each target.
add_compile_options(-O0)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# Sanitizers intercept dlopen, which then ignores the calling library's own search path.
set(find_stand_ins LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/simulator)

add_subdirectory(simulator)
add_subdirectory(cpp)
add_subdirectory(fuzz)

if(CMAKE_CXX_FLAGS MATCHES --coverage)
  target_sources(simulated_mrcudapy PRIVATE coverage.cpp)
  target_link_options(simulated_mrcudapy PRIVATE LINKER:--wrap=write)
  target_link_options(simulator PRIVATE LINKER:--undefined=__gcov_dump)
endif()

# Built by tests against the installed wheel. Here too, for the warnings and clang-tidy.
add_library(downstream OBJECT downstream/plain/main.cpp ${PROJECT_SOURCE_DIR}/examples/in_parts.cpp)
set_target_properties(downstream PROPERTIES UNITY_BUILD OFF)
target_link_libraries(downstream PRIVATE mrcudapy)

add_executable(tile_benchmark ${PROJECT_SOURCE_DIR}/benchmarks/tiles.cpp)
target_link_libraries(tile_benchmark PRIVATE mrcudapy)
target_compile_options(tile_benchmark PRIVATE -O2)

add_executable(pipeline ${PROJECT_SOURCE_DIR}/examples/pipeline.cpp)
target_link_libraries(pipeline PRIVATE simulated_mrcudapy mrcudapy_headers)
add_test(NAME "the example pipeline" COMMAND pipeline)
set_tests_properties("the example pipeline" PROPERTIES
  ENVIRONMENT "${find_stand_ins};SIMULATOR_MACHINE=v100_cube_mesh;MRCUDAPY_LOCK_DIR=${CMAKE_CURRENT_BINARY_DIR}"
  PASS_REGULAR_EXPRESSION "^linked by NV2\nsums 32 and 64\n$")

if(MRCUDAPY_PYTHON)
  # A user's module on our own pybind11. test_downstream.py builds it on another.
  pybind11_add_module(their_module NO_EXTRAS downstream/module/module.cpp)
  target_link_libraries(their_module PRIVATE mrcudapy)

  # The example's module, for its stubs. There may be no CUDA compiler, so its kernel is left out.
  pybind11_add_module(_native NO_EXTRAS ${PROJECT_SOURCE_DIR}/examples/consumer/cpp/module.cpp)
  target_link_libraries(_native PRIVATE mrcudapy)
  target_link_options(_native PRIVATE LINKER:-z,lazy)
endif()
