#include "kernels/definition.hpp"

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "kernels/dataflow.hpp"
#include "kernels/sizes.hpp"
#include "kernels/transforms/arrange.hpp"

namespace ingot::kernels {
namespace {

using Json = nlohmann::json;

template <typename Kind>
Kind kind_of(const Json& node, std::initializer_list<std::string_view> names) {
  const auto found = std::ranges::find(names, node.at("kind").get<std::string>());
  invariant(found != names.end(), "the kernel's reader writes known kinds");
  return static_cast<Kind>(found - names.begin());
}

DType dtype_in(const Json& node) {
  return parse_dtype(node.at("dtype").get<std::string>()).value();
}

Json list_in(const Json& node, const char* key) { return node.value(key, Json::array()); }

Expression parse_expression(const Json& node) {
  Expression x{kind_of<Expression::Kind>(
                   node, {"literal", "variable", "size", "load", "apply", "and", "or", "choose",
                          "floor_divide", "modulo", "larger", "smaller", "integer_power"}),
               dtype_in(node), transformed(list_in(node, "operands"), parse_expression),
               node.value("number", 0)};
  if (x.kind == Expression::Kind::Literal) x.literal = Scalar::from_bits(x.dtype, node.at("bits"));
  if (x.kind == Expression::Kind::Apply)
    x.op =
        std::ranges::find(all_scalar_ops(), node.at("op").get<std::string>(), &ScalarOpInfo::name)
            ->op;
  x.message = printable(node.value("message", ""));
  return x;
}

Statement parse_statement(const Json& node) {
  return {kind_of<Statement::Kind>(
              node, {"assign", "store", "clear", "assert", "if", "while", "for", "parallel"}),
          node.value("number", 0),
          transformed(list_in(node, "expressions"), parse_expression),
          transformed(list_in(node, "body"), parse_statement),
          transformed(list_in(node, "otherwise"), parse_statement),
          printable(node.value("message", "")),
          {node.value("name", "")}};
}

Request parse_request(const Json& node) {
  return {kind_of<Request::Kind>(node, {"tile", "reorder", "unroll", "vectorize", "parallel",
                                        "in_order", "fuse", "inline"}),
          printable(node.value("text", "")), node.at("nest"), node.at("names"), node.at("amounts")};
}

/// The reader has made sure that it holds only these.
Sym as_size(const Expression& x, const Shape& dims) {
  if (x.kind == Expression::Kind::Literal) return x.literal.to_int();
  if (x.kind == Expression::Kind::Size) return dims[x.number];
  const Sym a = as_size(x.operands[0], dims);
  const Sym b = as_size(x.operands[1], dims);
  if (x.kind != Expression::Kind::Apply)
    return x.kind == Expression::Kind::FloorDivide ? a / b
           : x.kind == Expression::Kind::Larger    ? max(a, b)
                                                   : min(a, b);
  return x.op == ScalarOp::Add ? a + b : x.op == ScalarOp::Sub ? a - b : a * b;
}

/// Its bytes are in hexadecimal.
std::optional<Tensor> parse_table(const Json& node, const Shape& shape) {
  if (!node.contains("table")) return std::nullopt;
  const auto& digits = node.at("table").get_ref<const std::string&>();
  Tensor table(dtype_in(node),
               transformed(shape, [](const Sym& x) { return x.constant().value(); }));
  invariant(digits.size() == 2 * table.bytes().size(), "a table has all its elements");
  for (const char* next = digits.data(); std::byte& byte : table.bytes()) {
    uint8_t value = 0;
    next = std::from_chars(next, next + 2, value, 16).ptr;
    byte = std::byte{value};
  }
  return table;
}

}  // namespace

Definition parse_definition(std::string_view text) {
  const Json root = Json::parse(text);
  Definition kernel{root.at("name"), std::string(text),
                    transformed(root.at("dims"), [](const Json& name) { return Sym::dim(name); })};
  kernel.buffers = transformed(root.at("buffers"), [&](const Json& node) {
    const Shape shape = transformed(node.at("shape"), [&](const Json& size) {
      return as_size(parse_expression(size), kernel.dims);
    });
    return Buffer{node.at("name"),
                  {dtype_in(node), shape},
                  node.at("is_written"),
                  node.at("is_number"),
                  node.at("default").is_null()
                      ? std::nullopt
                      : std::optional(parse_expression(node.at("default")).literal),
                  parse_table(node, shape)};
  });
  kernel.argument_count = root.at("argument_count");
  with_context(
      [&] { return fmt::format("kernel {}", quote(kernel.name)); },
      [&] { dims_from(kernel, sequence(0, kernel.argument_count), argument_shapes(kernel)); });
  kernel.variables = transformed(root.at("variables"), [](const Json& node) {
    return Variable{node.at("name"), dtype_in(node)};
  });
  kernel.body = transformed(root.at("body"), parse_statement);
  find_live_variables(kernel);
  if (const auto requests = transformed(list_in(root, "requests"), parse_request);
      !requests.empty())
    kernel.arranged = std::make_shared<Definition>(arrange(kernel, requests));
  return kernel;
}

}  // namespace ingot::kernels
