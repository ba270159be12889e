#include "loops/hindrances.hpp"

#include <set>

#include "base/vectors.hpp"

namespace ingot::loops {
namespace {

constexpr const char* kScattered =
    "it moves elements that are not next to each other in memory one by one";

bool calls_c_library(ScalarOp op) {
  return op == ScalarOp::Rem || (op >= ScalarOp::Pow && op <= ScalarOp::Atanh);
}

struct HindranceSearch {
  const Function& kernel;
  std::set<RegisterId> loaded;
  std::set<RegisterId> extracted;
  std::set<std::string> found;

  void visit(const Block& block) {
    for (const Statement& statement : block)
      std::visit([&](const auto& x) { see(x, statement.result); }, statement.action);
  }

  void see(const Address& at) {
    if (at.displacement && kernel.registers[*at.displacement].lanes > 1) found.insert(kScattered);
  }
  void see(const Load& s, RegisterId result) {
    see(s.from);
    loaded.insert(result);
  }
  void see(const Store& s, RegisterId) {
    see(s.to);
    if (extracted.contains(s.value)) found.insert(kScattered);
  }
  void see(const Shuffle& s, RegisterId result) {
    if (s.lanes.size() == 1 && s.lanes[0] > 0) extracted.insert(result);
  }
  void see(const Pack& s, RegisterId) {
    if (loaded.contains(s.scalars[0])) found.insert(kScattered);
  }
  void see(const Compute& s, RegisterId result) {
    const auto [dtype, lanes] = kernel.registers[result];
    const bool is_rare =
        dtype == DType::F32 && lanes > 1 && (s.op == ScalarOp::Sin || s.op == ScalarOp::Cos);
    if (is_float(dtype) && calls_c_library(s.op) && !is_rare)
      found.insert(fmt::format("it calls the C library's {} for each element", info(s.op).name));
    if (is_integer(dtype) && (s.op == ScalarOp::Div || s.op == ScalarOp::Rem))
      found.insert("it divides integers");
  }
  void see(const For& s, RegisterId) { visit(s.body); }
  void see(const While& s, RegisterId) { visit(s.body); }
  void see(const If& s, RegisterId) {
    visit(s.then_body);
    visit(s.else_body);
  }
  static void see(const auto&, RegisterId) {}
};

}  // namespace

std::vector<std::string> find_hindrances(const Function& kernel) {
  HindranceSearch search{kernel};
  search.visit(kernel.body);
  return {search.found.begin(), search.found.end()};
}

}  // namespace ingot::loops
