cmake_minimum_required(VERSION 3.20)
project(their_module LANGUAGES CXX)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(mrcudapy CONFIG REQUIRED)
pybind11_add_module(their_module NO_EXTRAS module.cpp)
target_link_libraries(their_module PRIVATE mrcudapy::mrcudapy)
