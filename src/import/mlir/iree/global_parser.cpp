#include "import/mlir/iree/global_parser.hpp"

#include "base/limits.hpp"
#include "base/text.hpp"
#include "import/mlir/elements.hpp"

namespace ingot::mlir::iree {
namespace {

Global read_global(OperationParser& in, std::string_view kind) {
  Global global{.place = in.place()};
  in.expect(kind);
  if (!in.accept("private") && !in.accept("public")) in.accept("nested");
  global.is_mutable = in.accept("mutable") || kind == "tosa.variable";
  global.name = in.symbol();
  if (in.peek() == '{') in.dictionary();
  if (in.accept("(")) {
    global.initial = in.attribute(true);
    in.expect(")");
  }
  const bool has_type = in.accept(":");
  if (has_type) global.type = in.type();
  if (in.accept("=")) global.initial = in.attribute(true);
  if (in.peek() == '{') in.dictionary();
  if (has_type) return global;
  if (global.initial && global.initial->type) {
    global.type = *global.initial->type;
  } else if (global.initial &&
             (global.initial->text == "true" || global.initial->text == "false")) {
    global.type = {Type::Kind::Tensor, "i1", DType::Bool};
  } else {
    in.fail_expecting("':' and the global's type");
  }
  return global;
}

Global generic_global(const Operation& op, const Module& module, const Lines& lines) {
  const Attribute* name = op.find("sym_name") ? op.find("sym_name") : op.find("name");
  const Attribute* type = op.find("type");
  if (!name || !type || (!type->type && type->kind != Attribute::Kind::Word))
    lines.fail_at(op.place, "a global must have a sym_name and a type");
  Global global{name->text, op.place, op.find("is_mutable") || op.name == "tosa.variable"};
  global.type = type->type ? *type->type : Type{Type::Kind::Unsupported, type->text};
  if (const auto element = parse_dtype(type->text == "index" ? "i64" : type->text))
    global.type = {Type::Kind::Tensor, type->text, *element};
  if (const Attribute* shape = op.find("var_shape")) {
    if (!shape->type || shape->type->shape.size() != 1 || shape->type->shape[0] < 0 ||
        shape->type->shape[0] > kMaxRank || shape->type->element != DType::I64)
      lines.fail_at(op.place, "var_shape must be a list of sizes");
    const Tensor sizes = read_elements(*shape, *shape->type, module, lines);
    for (int64_t i = 0; i < shape->type->shape[0]; ++i)
      global.type.shape.push_back(
          std::max<int64_t>(sizes.elements<int64_t>()[i % sizes.size()], -1));
  }
  for (const char* key : {"initial_value", "value"}) {
    if (const Attribute* initial = op.find(key)) global.initial = *initial;
  }
  return global;
}

}  // namespace

bool accept_global(OperationParser& in, Module& module) {
  const char* start = in.place();
  for (const char* kind : {"util.global", "ml_program.global", "tosa.variable"}) {
    const bool is_generic = in.sees(fmt::format("\"{}\"", kind));
    if (!is_generic && !in.sees(kind)) continue;
    const Global global =
        is_generic ? generic_global(in.operation(), module, in.lines()) : read_global(in, kind);
    if (!module.globals.emplace(global.name, global).second)
      in.fail_at(start, fmt::format("the global {} is defined twice", quote(global.name)));
    return true;
  }

  Function initializer{.name = "util.initializer", .place = start, .is_initializer = true};
  if (in.accept("util.initializer")) {
    if (in.accept("attributes")) in.dictionary();
    in.read_block(initializer.body);
  } else if (in.sees("\"util.initializer\"")) {
    Operation op = in.operation();
    if (op.regions.size() != 1) in.fail_at(start, "an initializer must have one region");
    initializer.body = std::move(op.regions[0]);
  } else {
    return false;
  }
  initializer.results.emplace();
  module.functions.push_back(std::move(initializer));
  return true;
}

}  // namespace ingot::mlir::iree
