cmake_minimum_required(VERSION 3.20.0)

# Newer releases of Zephyr read this themselves.
if(DEFINED ENV{ZEPHYR_MODULES} AND NOT DEFINED ZEPHYR_MODULES)
  set(ZEPHYR_MODULES $ENV{ZEPHYR_MODULES})
endif()
# A custom operator may be written in C++.
file(GLOB cpp_sources CONFIGURE_DEPENDS src/*.cpp src/model/*.cpp)
if(cpp_sources)
  list(APPEND EXTRA_CONF_FILE cpp.conf)
endif()
find_package(Zephyr REQUIRED HINTS $ENV{ZEPHYR_BASE})
project(ingot_firmware C)

file(GLOB sources CONFIGURE_DEPENDS src/*.c src/model/*.c)
target_sources(app PRIVATE ${sources} ${cpp_sources})
target_include_directories(app PRIVATE src/model)
