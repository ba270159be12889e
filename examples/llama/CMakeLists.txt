find_package(nlohmann_json REQUIRED)

add_executable(llama main.cpp)
target_link_libraries(llama PRIVATE ingot::compiler nlohmann_json::nlohmann_json)
