find_package(Python 3.11 COMPONENTS Interpreter Development.Module NumPy)
if(NOT Python_FOUND)
  message(FATAL_ERROR "The Python package needs nanobind and numpy in ${Python_EXECUTABLE}. "
                      "Run `./dev setup`, or configure with -DINGOT_PYTHON=OFF.")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The build's copy of the package links to the sources, so an edit needs no rebuild.
set(package ${CMAKE_CURRENT_BINARY_DIR}/ingot)
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${package}/lib SYMBOLIC)
file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ingot
     ingot/*.py ingot/*.pyi ingot/py.typed)
# The link to a source that has moved would still count as a module.
file(GLOB_RECURSE links ${package}/*.py)
foreach(link ${links})
  if(NOT EXISTS ${link})
    file(REMOVE ${link})
  endif()
endforeach()
foreach(name ${names})
  cmake_path(GET name PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/ingot/${name} ${package}/${name} SYMBOLIC)
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS bindings/*.cpp)
# These convert sizes and types in their own way, so they are compiled apart from the rest.
file(GLOB ir_sources bindings/ir/*.cpp)
set_source_files_properties(${ir_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
nanobind_add_module(ingot_python NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
ingot_program_internals(ingot_python)
add_dependencies(ingot_python ingot_onnxruntime)
target_link_libraries(ingot_python PRIVATE Python::NumPy ingot_micro)
# What libarchive exported could not be dropped, and would need its other libraries.
target_link_options(ingot_python PRIVATE LINKER:--exclude-libs,libarchive.a)
target_compile_definitions(ingot_python PRIVATE INGOT_VERSION="${PROJECT_VERSION}")
set_target_properties(ingot_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
