#include "emit/c/expressions.hpp"

#include <cmath>

#include "base/check.hpp"
#include "base/text.hpp"

namespace ingot::emit::c {
namespace {

using Names = std::vector<std::string>;
using enum ScalarOp;

DType bits_of(DType type) { return size_of(type) == 8 ? DType::U64 : DType::U32; }

std::string reinterpreted(const std::string& x, DType from, DType to) {
  return fmt::format("((union {{ {} from; {} to; }}){{{}}}).to", type_name(from), type_name(to), x);
}

const char* sign_of(ScalarOp op) {
  switch (op) {
    case Add: return "+";
    case Sub: return "-";
    case Mul: return "*";
    case Div: return "/";
    case Rem: return "%";
    case And: return "&";
    case Or: return "|";
    case Xor: return "^";
    case ShiftLeft: return "<<";
    case Equal: return "==";
    case NotEqual: return "!=";
    case Less: return "<";
    case LessEqual: return "<=";
    default: bug("C has no sign for the operation");
  }
}

std::string infix(ScalarOp op, const std::string& a, const std::string& b) {
  return fmt::format("{} {} {}", a, sign_of(op), b);
}

std::string float_operation(ScalarOp op, DType type, const Names& x) {
  switch (op) {
    case Add:
    case Sub:
    case Mul:
    case Div: return infix(op, x[0], x[1]);
    case Neg: return "-" + x[0];
    case Fma: return fmt::format("{} * {} + {}", x[0], x[1], x[2]);
    case Min:
    case Max:
      return fmt::format("{1} {2} {0} || {1} != {1} ? {1} : {0}", x[0], x[1],
                         op == Min ? '<' : '>');
    default: {
      const std::string_view name = op == Abs ? "fabs" : op == Round ? "rint" : info(op).name;
      return fmt::format("{}{}({})", name, type == DType::F32 ? "f" : "", fmt::join(x, ", "));
    }
  }
}

std::string integer_operation(ScalarOp op, DType type, const Names& x) {
  // Only unsigned arithmetic wraps, and narrow operands would be promoted to a signed int.
  const auto wrapping = [&](int i) {
    return fmt::format("({}){}", type_name(bits_of(type)), x[i]);
  };
  const bool is_signed = is_signed_integer(type);
  switch (op) {
    case Add:
    case Sub:
    case Mul:
    case ShiftLeft: return infix(op, wrapping(0), wrapping(1));
    case Fma: return fmt::format("{} * {} + {}", wrapping(0), wrapping(1), wrapping(2));
    case MulHigh: return fmt::format("(uint64_t)((int64_t){} * {} + 0x80000000) >> 32", x[0], x[1]);
    case Neg: return "0 - " + wrapping(0);
    case Abs: return is_signed ? fmt::format("{0} < 0 ? 0 - {1} : {1}", x[0], wrapping(0)) : x[0];
    case Min:
    case Max:
      return x[0] == x[1]
                 ? x[0]
                 : fmt::format("{1} {2} {0} ? {1} : {0}", x[0], x[1], op == Min ? '<' : '>');
    case And: return type == DType::Bool ? x[0] + " && " + x[1] : infix(op, x[0], x[1]);
    case Not: return (type == DType::Bool ? "!" : "~") + x[0];
    case ShiftRight:
      return fmt::format(
          fmt::runtime(is_signed ? "{0} < 0 ? ~(~{0} >> {1}) : {0} >> {1}" : "{0} >> {1}"), x[0],
          x[1]);
    default: return infix(op, x[0], x[1]);
  }
}

std::string conversion(const std::string& x, DType from, DType to) {
  if (to == DType::Bool) return x + " != 0";
  if (!is_float(from) || is_float(to)) return fmt::format("({}){}", type_name(to), x);
  const Scalar low = Scalar::lowest(to);
  const Scalar high = Scalar::highest(to);
  return fmt::format("{0} != {0} ? {6} : {0} <= {1} ? {2} : {0} >= {3} ? {4} : ({5}){0}", x,
                     literal(low.cast(from)), literal(low), literal(high.cast(from)), literal(high),
                     type_name(to), literal({to, 0}));
}

}  // namespace

std::string type_name(DType type) {
  if (type == DType::F32 || type == DType::F64) return type == DType::F32 ? "float" : "double";
  return fmt::format("{}int{}_t", is_signed_integer(type) ? "" : "u", 8 * size_of(type));
}

std::string literal(Scalar value) {
  const DType type = value.dtype();
  if (is_float(type) && std::isfinite(value.to_double()))
    return fmt::format("{:a}{}", value.to_double(), type == DType::F32 ? "f" : "");
  if (is_float(type))
    return reinterpreted(fmt::format("{:#x}u", value.bits()), bits_of(type), type);
  if (!is_signed_integer(type)) return fmt::format("{}u", value.bits());
  return value.to_int() == INT64_MIN ? "INT64_MIN" : std::to_string(value.to_int());
}

std::string quoted(std::string_view bytes) {
  std::string text = "\"";
  for (const unsigned char byte : bytes) {
    // A question mark could start a trigraph.
    if (byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\' && byte != '?') {
      text += static_cast<char>(byte);
    } else {
      text += {'\\', static_cast<char>('0' + (byte >> 6)), static_cast<char>('0' + (byte >> 3 & 7)),
               static_cast<char>('0' + (byte & 7))};
    }
  }
  return text + '"';
}

std::string operation(ScalarOp op, DType from, DType to, const Names& x) {
  if (op == Select) return fmt::format("{} ? {} : {}", x[0], x[1], x[2]);
  if (op == Cast) return conversion(x[0], from, to);
  if (op == Bitcast) return reinterpreted(x[0], from, to);
  if (op >= Equal && op <= LessEqual) {
    // Compilers warn of an integer that is compared with itself.
    if (!is_float(from) && x[0] == x[1]) return op == Equal || op == LessEqual ? "1" : "0";
    return infix(op, x[0], x[1]);
  }
  return is_float(from) ? float_operation(op, from, x)
                        : fmt::format("({})({})", type_name(to), integer_operation(op, from, x));
}

std::string reproducible_operation(ScalarOp op, DType from, DType to, const Names& x) {
  if (!is_float(from) || (op != Mul && op != Fma)) return operation(op, from, to, x);
  return fmt::format("fma{}({}, {}, {})", from == DType::F32 ? "f" : "", x[0], x[1],
                     op == Fma ? x[2] : "negative_zero");
}

}  // namespace ingot::emit::c
