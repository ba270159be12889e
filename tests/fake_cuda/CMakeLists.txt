# A CUDA device for machines without one. A program finds it if LD_LIBRARY_PATH has the folder
# fake_cuda/, and fake_cuda/nvrtc/ to compile for it.
set(folder ${PROJECT_BINARY_DIR}/fake_cuda)

function(fake_library target file)
  add_library(${target} SHARED ${ARGN})
  cmake_path(GET file PARENT_PATH subfolder)
  cmake_path(GET file FILENAME name)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} PREFIX "" SUFFIX "" LIBRARY_OUTPUT_DIRECTORY ${folder}/${subfolder}
    CXX_VISIBILITY_PRESET default VISIBILITY_INLINES_HIDDEN OFF UNITY_BUILD OFF)
  target_compile_options(${target} PRIVATE -O2 -UNDEBUG -U_FORTIFY_SOURCE -Wno-unused-parameter)
endfunction()

fake_library(fake_driver libcuda.so.1 driver.cpp instructions.cpp module.cpp threads.cpp)
target_compile_definitions(fake_driver PRIVATE DEVICE_HEADER="${CMAKE_CURRENT_SOURCE_DIR}/device.hpp"
                                               DRIVER_LIBRARY="${folder}/libcuda.so.1")
fake_library(fake_nvrtc nvrtc/libnvrtc.so.13 nvrtc.cpp)

find_path(CUDA_HEADERS cuda_runtime_api.h PATHS /usr/local/cuda/include)
if(CUDA_HEADERS)
  # The runtime's functions and structs change with its major version.
  file(STRINGS ${CUDA_HEADERS}/cuda_runtime_api.h is_cuda_13 REGEX "define CUDART_VERSION +13")
endif()
if(is_cuda_13)
  fake_library(fake_runtime runtime.so runtime.cpp)
  target_include_directories(fake_runtime SYSTEM PRIVATE ${CUDA_HEADERS})
  target_link_libraries(fake_runtime PRIVATE fake_driver)
endif()
