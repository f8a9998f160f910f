# Stand-ins for NVIDIA's libraries, and the product's own objects linked against them.

set(folder ${PROJECT_BINARY_DIR}/simulator)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${folder})
set(CMAKE_CXX_VISIBILITY_PRESET default)

file(GLOB runtime_sources CONFIGURE_DEPENDS runtime_*.cpp)
add_library(simulator SHARED state.cpp control.cpp work.cpp queues.cpp kernels.cpp cpu.cpp files.cpp visibility.cpp ${runtime_sources})
target_include_directories(simulator PUBLIC . PRIVATE ${PROJECT_SOURCE_DIR}/cpp/src ${PROJECT_SOURCE_DIR}/cpp/include)
target_link_libraries(simulator PUBLIC mrcudapy_headers Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(simulator PRIVATE MACHINES_DIR="${PROJECT_SOURCE_DIR}/tests/machines"
                                             SIMULATOR_DIR="${folder}")

# The kernels run here, and define CUDA's names for themselves.
set_source_files_properties(kernels.cpp PROPERTIES COMPILE_OPTIONS -O1)

function(add_stand_in target name)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE simulator)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION 1)
endfunction()
add_stand_in(simulated_driver cuda driver.cpp)
add_stand_in(simulated_nvml nvidia-ml nvml.cpp nvml_health.cpp nvml_links.cpp nvml_readings.cpp)

mrcudapy_add_library(simulated_mrcudapy simulator ${folder})
add_dependencies(simulated_mrcudapy simulated_driver simulated_nvml)
# The product's reads of /proc, /sys and /dev go to files.cpp, and its CPU check to cpu.cpp.
target_link_options(simulated_mrcudapy PRIVATE LINKER:--wrap=fopen,--wrap=access,--wrap=realpath,--wrap=scandir
                    LINKER:--wrap=_ZN8mrcudapy6detail11cpu_vectorsEv)
