add_subdirectory(simulator)
add_subdirectory(cpp)
add_subdirectory(fuzz)

# Built by tests against the installed wheel. Here too, for the warnings and clang-tidy.
add_library(downstream OBJECT downstream/plain/main.cpp)
target_link_libraries(downstream PRIVATE mrcudapy)

add_executable(tile_benchmark ${PROJECT_SOURCE_DIR}/benchmarks/tiles.cpp)
target_link_libraries(tile_benchmark PRIVATE mrcudapy)
