// Checks what each step of a program has left in a board's memory.
#pragma once

#include <functional>

#include "loops/program.hpp"
#include "verify/reference.hpp"

namespace ingot::verify {

class LayerCheck {
 public:
  /// Gives the bytes that lie `offset` after the place of a tensor.
  using Read = std::function<std::string(int64_t offset, int64_t count)>;

  /// Interprets the program's graph from a fresh state. The program must outlive this.
  LayerCheck(const loops::Program& program, const Tensors& inputs);

  /// The step has run, perhaps for one row, and the `tensor` of those that it writes can be read.
  void take(int step, int tensor, int64_t row, const Read& read);

  /// The call has given these outputs, or else has stopped with the error.
  Report finish(const Tensors& outputs, const std::string& error);

 private:
  Fault fault_at(int step, const Failure& failure) const;

  const loops::Program& program_;
  /// For each step's tensors, their positions among the outputs of `graph_`.
  std::vector<std::vector<int>> positions_;
  /// It gives the program's outputs, and then those tensors.
  std::unique_ptr<Graph> graph_;
  Reference reference_;
  /// For each step that has run: its tensors, with the interpreter's elements where it wrote none.
  std::map<int, Tensors> seen_;
};

}  // namespace ingot::verify
