cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX CUDA)

find_package(mrcudapy CONFIG REQUIRED)
add_executable(consumer main.cu)
set_target_properties(consumer PROPERTIES CUDA_STANDARD 20 CUDA_ARCHITECTURES native)
target_link_libraries(consumer PRIVATE mrcudapy::mrcudapy)
