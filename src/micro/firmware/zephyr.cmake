cmake_minimum_required(VERSION 3.20.0)

# Newer releases of Zephyr read this themselves.
if(DEFINED ENV{ZEPHYR_MODULES} AND NOT DEFINED ZEPHYR_MODULES)
  set(ZEPHYR_MODULES $ENV{ZEPHYR_MODULES})
endif()
find_package(Zephyr REQUIRED HINTS $ENV{ZEPHYR_BASE})
project(ingot_firmware C)

file(GLOB sources CONFIGURE_DEPENDS src/*.c src/model/*.c)
target_sources(app PRIVATE ${sources})
