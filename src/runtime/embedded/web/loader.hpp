// How the module and driver/export/loader.mjs call each other.
#pragma once

#define EXPORTED_AS(name) [[clang::export_name(name)]]
#define IMPORTED_AS(name) [[clang::import_name(name)]]
