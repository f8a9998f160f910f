# Keeps a program from meeting a library whose structs it would misread.

# For export.hpp: the version and the standard library of this build.
include(CheckCXXSourceCompiles)
function(built_with name condition)
  check_cxx_source_compiles("#include <version>\n#if !(${condition})\n#error\n#endif\nint main() {}"
                            MRCUDAPY_BUILT_WITH_${name})
endfunction()
built_with(LIBCXX "defined(_LIBCPP_VERSION)")
built_with(CXX11_ABI "_GLIBCXX_USE_CXX11_ABI")
built_with(DEBUG_MODE "defined(_GLIBCXX_DEBUG)")
set(generated_headers ${PROJECT_BINARY_DIR}/include)
file(CONFIGURE OUTPUT ${generated_headers}/mrcudapy/built_with.inc CONTENT [[
#define MRCUDAPY_VERSION_MAJOR @PROJECT_VERSION_MAJOR@
#define MRCUDAPY_VERSION_MINOR @PROJECT_VERSION_MINOR@
#define MRCUDAPY_VERSION_PATCH @PROJECT_VERSION_PATCH@
#define MRCUDAPY_VERSION_MARK \
    compiled_for_version_@PROJECT_VERSION_MAJOR@_@PROJECT_VERSION_MINOR@_@PROJECT_VERSION_PATCH@
#cmakedefine01 MRCUDAPY_BUILT_WITH_LIBCXX
#cmakedefine01 MRCUDAPY_BUILT_WITH_CXX11_ABI
#cmakedefine01 MRCUDAPY_BUILT_WITH_DEBUG_MODE
]])

# The library's file name ends in this, and a program loads only the name that it was linked with.
# The digest of the headers covers a record that grows between two version numbers.
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cpp/include/mrcudapy/*.*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
set(digest "")
foreach(header IN LISTS headers ITEMS ${generated_headers}/mrcudapy/built_with.inc)
  file(SHA256 ${header} own)
  string(SHA256 digest ${digest}${own})
endforeach()
string(SUBSTRING ${digest} 0 8 digest)
set(binary_version ${PROJECT_VERSION}.${digest})

# Makes plain libmrcudapy.so, which -lmrcudapy finds. It has the library's symbols and SONAME, but
# no code. Only a program built for 0.1 loads that name, and the loader then looks for the stub's
# "filter", and prints what it could not find.
function(mrcudapy_add_link_stub target library)
  set(script ${PROJECT_SOURCE_DIR}/cmake/WriteLinkStub.cmake)
  add_custom_command(OUTPUT link_stub.cpp DEPENDS ${library} ${script}
    COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:${library}> -P ${script})
  add_library(${target} MODULE link_stub.cpp)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME mrcudapy EXPORT_COMPILE_COMMANDS OFF
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/link_stub)
  target_link_options(${target} PRIVATE -Wl,-soname,libmrcudapy.so.${binary_version}
    "-Wl,--filter=this was built for mrcudapy 0.1 and must be rebuilt for ${PROJECT_VERSION}")
endfunction()
