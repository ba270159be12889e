// From the loop IR to a shared library, with LLVM and lld. Nothing here exposes their headers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "loops/program.hpp"
#include "target/machine.hpp"

namespace ingot::emit {

/// This machine's CPU, as LLVM names it.
std::string host_cpu_name();

/// The features of a CPU that LLVM knows by this name, or else nothing.
std::optional<std::vector<std::string>> features_of_cpu(Architecture architecture,
                                                        const std::string& name);

/// The bytes of an object file.
using Object = std::string;

/// Compiles the program's code, on several threads. The result doesn't depend on their count.
std::vector<Object> compile(const loops::Programs& programs, const Machine& machine);

/// An object that holds the weights, which never pass through LLVM, the description, and any
/// images of a GPU's code. Given a file for the weights, it appends them to that instead.
Object data_object(const loops::Programs& programs, const Machine& machine,
                   std::string_view description, const std::vector<std::string>& images,
                   std::string* weights_file = nullptr);

/// Fills in the header of that file, and gives the object by which the artifact knows it.
Object seal_weights(std::string& weights_file, const Machine& machine);

/// Links the objects with the runtime into a library that exports only `symbol`.
std::string link(std::vector<Object> objects, const Machine& machine, const std::string& symbol,
                 const std::vector<std::shared_ptr<const loops::LinkedCode>>& operators);

}  // namespace ingot::emit
