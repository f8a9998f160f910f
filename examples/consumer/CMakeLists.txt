cmake_minimum_required(VERSION 3.25)
set(CMAKE_CUDA_ARCHITECTURES native CACHE STRING "The GPUs to build for")
project(smooth LANGUAGES CXX CUDA)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(mrcudapy CONFIG REQUIRED)

pybind11_add_module(_native NO_EXTRAS cpp/module.cpp cpp/blur.cu)
target_link_libraries(_native PRIVATE mrcudapy::mrcudapy)
install(TARGETS _native DESTINATION smooth)
