file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(mrcudapy_objects OBJECT ${sources})
target_include_directories(mrcudapy_objects PRIVATE include ${generated_headers} src ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(mrcudapy_objects PRIVATE MRCUDAPY_VERSION="${PROJECT_VERSION}")
target_link_libraries(mrcudapy_objects PRIVATE mrcudapy_headers)

# Writes `output`, with {"name", "text"}, for each file that matches `pattern`.
function(embed output pattern)
  file(GLOB files CONFIGURE_DEPENDS ${pattern})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  foreach(path IN LISTS files)
    cmake_path(GET path STEM name)
    file(READ ${path} text)
    string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT "@entries@" @ONLY)
endfunction()
embed(examples.inc src/snapshot/examples/*.json)
embed(kernels.inc src/*/kernels/*.ptx)

if(NOT MRCUDAPY_SANITIZE)
  # These loops are written to be vectorised, which GCC does fully only at -O3.
  set_source_files_properties(src/transfer/convert.cpp src/transfer/convert_x86.cpp PROPERTIES COMPILE_OPTIONS -O3)
endif()

# Links the objects against `runtime`, as libmrcudapy in `folder`, with its helper beside it.
function(mrcudapy_add_library target runtime folder)
  set(root ${PROJECT_SOURCE_DIR}/cpp)
  add_library(${target} SHARED $<TARGET_OBJECTS:mrcudapy_objects>)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${root}/include>
                                              $<BUILD_INTERFACE:${generated_headers}>)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_link_libraries(${target} PRIVATE ${runtime} Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE LINKER:--version-script=${root}/exports.map
                                        LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME mrcudapy LIBRARY_OUTPUT_DIRECTORY ${folder}
                                             VERSION ${binary_version} LINK_DEPENDS ${root}/exports.map)

  add_executable(${target}_helper ${root}/helper/main.cpp)
  target_include_directories(${target}_helper PRIVATE ${root}/src)
  target_link_libraries(${target}_helper PRIVATE ${target})
  # RPATH, so that the helper always loads the library that started it.
  target_link_options(${target}_helper PRIVATE LINKER:--disable-new-dtags)
  set_target_properties(${target}_helper PROPERTIES OUTPUT_NAME mrcudapy-helper
                        RUNTIME_OUTPUT_DIRECTORY ${folder} INSTALL_RPATH $ORIGIN)
endfunction()

mrcudapy_add_library(mrcudapy mrcudapy_cudart ${PROJECT_BINARY_DIR}/lib)
add_library(mrcudapy::mrcudapy ALIAS mrcudapy)
mrcudapy_add_link_stub(mrcudapy_link_stub mrcudapy)

if(MRCUDAPY_PYTHON)
  file(GLOB_RECURSE bindings CONFIGURE_DEPENDS bindings/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${bindings})
  target_include_directories(_core PRIVATE bindings src)
  target_link_libraries(_core PRIVATE mrcudapy mrcudapy_headers)
  set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
  # Most of each file's compile time is pybind11's, so they are compiled in batches.
  set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 5)
endif()
