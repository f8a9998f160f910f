file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(mrcudapy_objects OBJECT ${sources})
target_include_directories(mrcudapy_objects PRIVATE include src)
target_compile_definitions(mrcudapy_objects PRIVATE MRCUDAPY_VERSION="${PROJECT_VERSION}")
target_link_libraries(mrcudapy_objects PRIVATE mrcudapy_headers)

# Links the objects against `runtime`, as <folder>/libmrcudapy.so.
function(mrcudapy_add_library target runtime folder)
  set(root ${PROJECT_SOURCE_DIR}/cpp)
  add_library(${target} SHARED $<TARGET_OBJECTS:mrcudapy_objects>)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${root}/include>)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_link_libraries(${target} PRIVATE ${runtime} Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE LINKER:--version-script=${root}/exports.map
                                        LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME mrcudapy LIBRARY_OUTPUT_DIRECTORY ${folder}
                                             LINK_DEPENDS ${root}/exports.map)
endfunction()

mrcudapy_add_library(mrcudapy mrcudapy_cudart ${PROJECT_BINARY_DIR}/lib)
add_library(mrcudapy::mrcudapy ALIAS mrcudapy)

if(MRCUDAPY_PYTHON)
  file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${bindings})
  target_include_directories(_core PRIVATE src)
  target_link_libraries(_core PRIVATE mrcudapy)
  set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
endif()
