# Quick to compile: little optimisation, and the JSON library once for each target.
add_compile_options(-O0)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

add_subdirectory(cpp)
add_subdirectory(fuzz)

if(CMAKE_CXX_FLAGS MATCHES --coverage)
  target_sources(simulated PRIVATE coverage.cpp)
  target_link_options(simulated PRIVATE LINKER:--wrap=write)
  target_link_options(simulator PRIVATE LINKER:--undefined=__gcov_dump)
endif()

# Built by tests against the installed wheel. Here too, for the warnings and clang-tidy.
add_library(downstream OBJECT downstream/plain/main.cpp downstream/simulated/test.cpp
            downstream/simulated/chooser.cpp
            ${PROJECT_SOURCE_DIR}/examples/in_parts.cpp)
set_target_properties(downstream PROPERTIES UNITY_BUILD OFF)
target_link_libraries(downstream PRIVATE simulated)

mrcudapy_add_library(planted mrcudapy_cudart ${CMAKE_CURRENT_BINARY_DIR}/planted)
target_sources(planted PRIVATE planted.cpp)
target_link_libraries(planted PRIVATE mrcudapy_headers)
target_link_options(planted PRIVATE LINKER:--wrap=cudaLibraryLoadData,--wrap=cudaGetDeviceProperties_v2)

add_executable(tile_benchmark ${PROJECT_SOURCE_DIR}/benchmarks/tiles.cpp)
target_link_libraries(tile_benchmark PRIVATE mrcudapy)
target_compile_options(tile_benchmark PRIVATE -O2)

add_executable(pipeline ${PROJECT_SOURCE_DIR}/examples/pipeline.cpp on_cube_mesh.cpp)
target_link_libraries(pipeline PRIVATE simulated mrcudapy_headers)
add_test(NAME "the example pipeline" COMMAND pipeline)
set_tests_properties("the example pipeline" PROPERTIES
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
