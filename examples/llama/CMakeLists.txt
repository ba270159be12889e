find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED) # A vocabulary takes megabytes, and the first token waits for it.
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)

add_executable(llama main.cpp tokenizer.cpp)
set_target_properties(llama PROPERTIES UNITY_BUILD OFF)
target_link_libraries(llama PRIVATE ingot::compiler CLI11::CLI11 nlohmann_json::nlohmann_json
                                    simdjson::simdjson ${PCRE2_LIBRARY})

