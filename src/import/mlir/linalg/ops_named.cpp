// The operations of linalg whose names say their bodies.
#include "base/complex.hpp"
#include "import/mlir/linalg/structured.hpp"
#include "import/mlir/standard/scalars.hpp"

namespace ingot::mlir {
namespace named {
namespace {

/// A letter for each axis of the two inputs and of the output. Where the second has a capital, the
/// first is read in windows: its small letter stands for stride * small + dilation * capital.
using Letters = std::array<std::string_view, 3>;

const std::map<std::string_view, Letters>& all_letters() {
  static const std::map<std::string_view, Letters> table{
      {"linalg.batch_matmul", {"bmk", "bkn", "bmn"}},
      {"linalg.batch_matmul_transpose_a", {"bkm", "bkn", "bmn"}},
      {"linalg.batch_matmul_transpose_b", {"bmk", "bnk", "bmn"}},
      {"linalg.batch_matvec", {"bmk", "bk", "bm"}},
      {"linalg.batch_mmt4d", {"bmkil", "bnkjl", "bmnij"}},
      {"linalg.batch_reduce_matmul", {"bmk", "bkn", "mn"}},
      {"linalg.batch_vecmat", {"bk", "bkn", "bn"}},
      {"linalg.contract", {}},
      {"linalg.conv_1d", {"w", "W", "w"}},
      {"linalg.conv_1d_ncw_fcw", {"ncw", "fcW", "nfw"}},
      {"linalg.conv_1d_nwc_wcf", {"nwc", "Wcf", "nwf"}},
      {"linalg.conv_2d", {"hw", "HW", "hw"}},
      {"linalg.conv_2d_nchw_fchw", {"nchw", "fcHW", "nfhw"}},
      {"linalg.conv_2d_nchw_fchw_q", {"nchw", "fcHW", "nfhw"}},
      {"linalg.conv_2d_ngchw_fgchw", {"ngchw", "fgcHW", "ngfhw"}},
      {"linalg.conv_2d_ngchw_gfchw", {"ngchw", "gfcHW", "ngfhw"}},
      {"linalg.conv_2d_ngchw_gfchw_q", {"ngchw", "gfcHW", "ngfhw"}},
      {"linalg.conv_2d_nhwc_fhwc", {"nhwc", "fHWc", "nhwf"}},
      {"linalg.conv_2d_nhwc_fhwc_q", {"nhwc", "fHWc", "nhwf"}},
      {"linalg.conv_2d_nhwc_hwcf", {"nhwc", "HWcf", "nhwf"}},
      {"linalg.conv_2d_nhwc_hwcf_q", {"nhwc", "HWcf", "nhwf"}},
      {"linalg.conv_2d_nhwgc_gfhwc", {"nhwgc", "gfHWc", "nhwgf"}},
      {"linalg.conv_2d_nhwgc_gfhwc_q", {"nhwgc", "gfHWc", "nhwgf"}},
      {"linalg.conv_3d", {"dhw", "DHW", "dhw"}},
      {"linalg.conv_3d_ncdhw_fcdhw", {"ncdhw", "fcDHW", "nfdhw"}},
      {"linalg.conv_3d_ndhwc_dhwcf", {"ndhwc", "DHWcf", "ndhwf"}},
      {"linalg.conv_3d_ndhwc_dhwcf_q", {"ndhwc", "DHWcf", "ndhwf"}},
      {"linalg.depthwise_conv_1d_ncw_cw", {"ncw", "cW", "ncw"}},
      {"linalg.depthwise_conv_1d_nwc_wc", {"nwc", "Wc", "nwc"}},
      {"linalg.depthwise_conv_1d_nwc_wcm", {"nwc", "Wcm", "nwcm"}},
      {"linalg.depthwise_conv_2d_nchw_chw", {"nchw", "cHW", "nchw"}},
      {"linalg.depthwise_conv_2d_nhwc_hwc", {"nhwc", "HWc", "nhwc"}},
      {"linalg.depthwise_conv_2d_nhwc_hwc_q", {"nhwc", "HWc", "nhwc"}},
      {"linalg.depthwise_conv_2d_nhwc_hwcm", {"nhwc", "HWcm", "nhwcm"}},
      {"linalg.depthwise_conv_2d_nhwc_hwcm_q", {"nhwc", "HWcm", "nhwcm"}},
      {"linalg.depthwise_conv_3d_ncdhw_cdhw", {"ncdhw", "cDHW", "ncdhw"}},
      {"linalg.depthwise_conv_3d_ndhwc_dhwc", {"ndhwc", "DHWc", "ndhwc"}},
      {"linalg.depthwise_conv_3d_ndhwc_dhwcm", {"ndhwc", "DHWcm", "ndhwcm"}},
      {"linalg.dot", {"k", "k", ""}},
      {"linalg.matmul", {"mk", "kn", "mn"}},
      {"linalg.matmul_transpose_a", {"km", "kn", "mn"}},
      {"linalg.matmul_transpose_b", {"mk", "nk", "mn"}},
      {"linalg.matvec", {"mk", "k", "m"}},
      {"linalg.mmt4d", {"mkil", "nkjl", "mnij"}},
      {"linalg.pooling_nchw_max", {"nchw", "HW", "nchw"}},
      {"linalg.pooling_nchw_sum", {"nchw", "HW", "nchw"}},
      {"linalg.pooling_ncw_max", {"ncw", "W", "ncw"}},
      {"linalg.pooling_ncw_sum", {"ncw", "W", "ncw"}},
      {"linalg.pooling_ndhwc_max", {"ndhwc", "DHW", "ndhwc"}},
      {"linalg.pooling_ndhwc_min", {"ndhwc", "DHW", "ndhwc"}},
      {"linalg.pooling_ndhwc_sum", {"ndhwc", "DHW", "ndhwc"}},
      {"linalg.pooling_nhwc_max", {"nhwc", "HW", "nhwc"}},
      {"linalg.pooling_nhwc_max_unsigned", {"nhwc", "HW", "nhwc"}},
      {"linalg.pooling_nhwc_min", {"nhwc", "HW", "nhwc"}},
      {"linalg.pooling_nhwc_min_unsigned", {"nhwc", "HW", "nhwc"}},
      {"linalg.pooling_nhwc_sum", {"nhwc", "HW", "nhwc"}},
      {"linalg.pooling_nwc_max", {"nwc", "W", "nwc"}},
      {"linalg.pooling_nwc_max_unsigned", {"nwc", "W", "nwc"}},
      {"linalg.pooling_nwc_min", {"nwc", "W", "nwc"}},
      {"linalg.pooling_nwc_min_unsigned", {"nwc", "W", "nwc"}},
      {"linalg.pooling_nwc_sum", {"nwc", "W", "nwc"}},
      {"linalg.quantized_batch_matmul", {"bmk", "bkn", "bmn"}},
      {"linalg.quantized_matmul", {"mk", "kn", "mn"}},
      {"linalg.vecmat", {"k", "kn", "n"}},
  };
  return table;
}

/// The name of an operation on floats, on integers and on complex numbers.
struct Spelling {
  std::string_view floats, integers, complexes;

  std::string_view of(DType type) const {
    const std::string_view name = is_complex(type) ? complexes : is_float(type) ? floats : integers;
    if (name.empty()) fail("it is not supported on {}", type);
    return name;
  }
};

/// The functions that are not math's of the same name.
const std::map<std::string_view, Spelling>& all_spellings() {
  static const std::map<std::string_view, Spelling> table{
      {"abs", {"math.absf", "math.absi"}},
      {"add", {"arith.addf", "arith.addi", "complex.add"}},
      {"div", {"arith.divf", "arith.divsi", "complex.div"}},
      {"div_unsigned", {"", "arith.divui"}},
      {"max", {"arith.maximumf", "arith.maxsi"}},
      {"max_signed", {"arith.maximumf", "arith.maxsi"}},
      {"max_unsigned", {"arith.maximumf", "arith.maxui"}},
      {"min", {"arith.minimumf", "arith.minsi"}},
      {"min_signed", {"arith.minimumf", "arith.minsi"}},
      {"min_unsigned", {"arith.minimumf", "arith.minui"}},
      {"mul", {"arith.mulf", "arith.muli", "complex.mul"}},
      {"negf", {"arith.negf"}},
      {"select", {"arith.select", "arith.select", "arith.select"}},
      {"sub", {"arith.subf", "arith.subi", "complex.sub"}},
  };
  return table;
}

/// For linalg, a sum of i1 is true if any term is.
std::string_view operation_for(std::string_view function, DType type) {
  if (type == DType::Bool && (function == "add" || function == "mul"))
    return function == "add" ? "arith.ori" : "arith.andi";
  return all_spellings().at(function).of(type);
}

Item applied(const Op& op, std::string_view function, const Items& x) {
  if (x.empty()) fail("it has no input");
  if (function == "square") return applied(op, "mul", joined(x, x));
  if (function == "reciprocal")
    return applied(op, "div", joined(Items{x[0].real.literal({x[0].real.dtype(), 1})}, x));
  if (all_spellings().contains(function))
    return result_of(op, operation_for(function, x.back().dtype()), x);
  const std::string name = fmt::format("math.{}", function);
  if (!is_known(name)) fail("the function {} is not supported", quote(function));
  return result_of(op, name, x);
}

/// The nest of an operation with one output, and a view of the operation from inside it.
class Nest {
 public:
  Nest(const Op& op, Structured loops)
      : loops_(std::move(loops)),
        nest_(op.graph(), loops_.extents),
        scope_(op.scope(), Points{loops_.extents, nest_.counters()}),
        inside_(scope_, op.syntax(), {}) {
    check_count("outs", loops_.outputs.size(), 1);
  }

  Items inputs() const {
    return transformed(loops_.inputs, [&](const Access& x) { return x.read(nest_); });
  }
  /// With the output's element type.
  Items converted_inputs() const {
    const bool is_unsigned =
        inside_.word("cast", -1) == "cast_unsigned" || inside_.syntax().name.ends_with("_unsigned");
    return transformed(inputs(),
                       [&](const Item& x) { return convert_number(x, dtype(), is_unsigned); });
  }
  Item apply(std::string_view function, const Items& x) const {
    return applied(inside_, function, x);
  }
  Item write(const Item& elements) const { return loops_.outputs[0].write(nest_, elements); }
  Item fold(std::string_view function, const Item& terms) const {
    return accumulate(nest_, loops_.outputs[0], operation_for(function, dtype()), terms).value();
  }

 private:
  DType dtype() const { return loops_.outputs[0].data.dtype(); }

  Structured loops_;
  LoopNest nest_;
  Scope scope_;
  Op inside_;
};

/// Any further inputs are scalars.
Structured lettered_structure(const Op& op) {
  if (op.find("indexing_maps") || op.syntax().name == "linalg.contract") return structure(op);
  const Letters& letters = all_letters().at(op.syntax().name);
  std::string loops(letters[2]);
  std::string taps;
  for (const char letter : letters[1]) {
    if (!contains(loops, letter)) loops += letter;
    if (std::isupper(letter)) taps += letter;
  }
  const std::vector<int64_t> strides = op.positive("strides", taps.size());
  const std::vector<int64_t> dilations = op.positive("dilations", taps.size());
  const auto map_of = [&](int operand) -> IndexMap {
    return [&, operand](const Index& counters) {
      return transformed(letters[operand], [&](char letter) {
        const Sym& own = counters[loops.find(letter)];
        const size_t tap = operand == 0 ? taps.find(std::toupper(letter)) : std::string::npos;
        return tap == std::string::npos
                   ? own
                   : own * strides[tap] + counters[loops.find(taps[tap])] * dilations[tap];
      });
    };
  };
  std::vector<IndexMap> maps{map_of(0), map_of(1)};
  maps.resize(std::max(op.count() - 1, 2), [](const Index&) { return Index(); });
  maps.push_back(map_of(2));
  return structure(op, loops.size(), maps);
}

/// A product, a convolution or a pool. A quantised one has two zero points too.
Item lettered_op(Op& op) {
  const std::string_view name = op.syntax().name;
  const bool is_quantized = name.ends_with("_q") || name.starts_with("linalg.quantized");
  check_count("operands", op.count(), is_quantized ? 5 : 3);
  const Nest nest(op, lettered_structure(op));
  Items x = nest.converted_inputs();
  if (name.starts_with("linalg.pooling")) {
    const std::string_view function = name.substr(name.find('_', name.find('_') + 1) + 1);
    return nest.fold(function == "sum" ? "add" : function, x[0]);
  }
  if (is_quantized) x = {nest.apply("sub", {x[0], x[2]}), nest.apply("sub", {x[1], x[3]})};
  return nest.fold("add", nest.apply("mul", x));
}

Item copy_op(Op& op) {
  check_count("operands", op.count(), 2);
  const Nest nest(op, elementwise_structure(op));
  return nest.write(nest.converted_inputs()[0]);
}

Item elementwise_op(Op& op) {
  const Nest nest(op, op.find("indexing_maps") ? structure(op) : elementwise_structure(op));
  const std::string_view name = op.syntax().name.substr(op.syntax().name.find('.') + 1);
  return nest.write(
      nest.apply(name == "elementwise" ? op.attribute("kind").text : name, nest.inputs()));
}

}  // namespace
}  // namespace named

Family named_linalg_operators() {
  Family family = transformed(named::all_letters(),
                              [](const auto& x) { return Operator{x.first, named::lettered_op}; });
  for (const char* name : {"linalg.copy", "linalg.fill"}) family.push_back({name, named::copy_op});
  for (const char* name :
       {"linalg.abs",          "linalg.add",         "linalg.ceil",   "linalg.div",
        "linalg.div_unsigned", "linalg.elementwise", "linalg.erf",    "linalg.exp",
        "linalg.floor",        "linalg.log",         "linalg.max",    "linalg.min",
        "linalg.mul",          "linalg.negf",        "linalg.powf",   "linalg.reciprocal",
        "linalg.round",        "linalg.rsqrt",       "linalg.select", "linalg.sqrt",
        "linalg.square",       "linalg.sub",         "linalg.tanh"})
    family.push_back({name, named::elementwise_op});
  return family;
}

}  // namespace ingot::mlir
