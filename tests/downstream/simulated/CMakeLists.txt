cmake_minimum_required(VERSION 3.20)
project(consumer_tests LANGUAGES CXX)

find_package(mrcudapy 0.2 CONFIG REQUIRED)
add_library(chooser SHARED chooser.cpp)
target_link_libraries(chooser PRIVATE mrcudapy::mrcudapy)

add_executable(chooser_test test.cpp)
target_link_libraries(chooser_test PRIVATE mrcudapy::simulated chooser)
