# The SDK: public headers, the library and a relocatable CMake package.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/mrcudapy)

install(TARGETS mrcudapy EXPORT mrcudapy LIBRARY NAMELINK_SKIP
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS mrcudapy_helper mrcudapy_link_stub DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY cpp/include/ ${generated_headers}/ TYPE INCLUDE)
install(EXPORT mrcudapy NAMESPACE mrcudapy:: FILE mrcudapyConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(mrcudapyConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/mrcudapyConfigVersion.cmake DESTINATION ${package_dir})

if(MRCUDAPY_PYTHON)
  install(TARGETS _core DESTINATION .)
  install(DIRECTORY stubs/mrcudapy/ DESTINATION .)
endif()
