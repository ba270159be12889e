// The constant structs of runtime/portable/program.h and embedded/program.hpp, field for field.
#include <llvm/IR/Constants.h>

#include "base/vectors.hpp"
#include "emit/llvm/translate.hpp"

namespace ingot::emit {
namespace {

using llvm::Constant;
using Constants = std::vector<Constant*>;

class Tables {
 public:
  explicit Tables(llvm::Module& module) : module_(module), context_(module.getContext()) {}

  template <typename T>
  Constant* integer(T value) const {
    return llvm::ConstantInt::get(llvm::Type::getIntNTy(context_, 8 * sizeof(T)), value,
                                  std::is_signed_v<T>);
  }
  Constant* count(const auto& items) const { return integer<int32_t>(items.size()); }
  Constant* record(const Constants& fields) const {
    return llvm::ConstantStruct::getAnon(context_, fields);
  }

  llvm::GlobalVariable* pointer_to(Constant* value) const {
    return new llvm::GlobalVariable(module_, value->getType(), true,
                                    llvm::GlobalValue::PrivateLinkage, value);
  }
  Constant* external(const std::string& name) const {
    return module_.getOrInsertGlobal(name, llvm::Type::getInt8Ty(context_));
  }
  Constant* null() const {
    return llvm::ConstantPointerNull::get(llvm::PointerType::get(context_, 0));
  }
  /// Items of one type lie in a struct as they would in an array.
  Constant* array(const Constants& items) const { return pointer_to(record(items)); }
  Constant* text(const std::string& text) const {
    return pointer_to(llvm::ConstantDataArray::getString(context_, text));
  }
  Constant* texts(const std::vector<std::string>& items) const {
    return array(transformed(items, [&](const std::string& item) { return text(item); }));
  }

  Constant* tensor_infos(const std::vector<loops::Program::Port>& ports) const {
    return array(transformed(ports, [&](const loops::Program::Port& port) {
      const IngotDType dtype = to_abi(port.type.dtype);
      const Shape& shape = port.type.shape;
      return record({
          text(port.name),
          record({integer(dtype.code), integer(dtype.bits), integer(dtype.lanes)}),
          count(shape),
          array(transformed(
              shape, [&](const Sym& size) { return integer(size.constant().value_or(-1)); })),
          texts(transformed(shape, std::mem_fn(&Sym::str))),
      });
    }));
  }

  Constant* input_dims(const loops::Program& program) const {
    Constants positions;
    for (const loops::Program::Port& input : program.inputs) {
      for (const Sym& size : input.type.shape) {
        positions.push_back(
            integer<int32_t>(size.is_constant() ? -1 : program.dims.position(size.atom()->name)));
      }
    }
    return array(positions);
  }

  Constant* device_code(const loops::Programs& programs, const Machine& machine) const {
    return pointer_to(record({
        integer<int32_t>(static_cast<int32_t>(machine.device)),
        external("embedded_open_" + machine.name()),
        machine.device == DeviceKind::Cuda ? external("embedded_current_cuda_device") : null(),
        external("embedded_images"),
        text(fmt::format("sm_{}", fmt::join(machine.gpu_levels, ", sm_"))),
        integer(weight_offset(programs, programs.size())),
        integer<int32_t>(kernel_offset(programs, programs.size())),
        integer<int32_t>(has_kernels_that_can_fail(programs)),
    }));
  }

 private:
  llvm::Module& module_;
  llvm::LLVMContext& context_;
};

}  // namespace

void define_programs(llvm::Module& module, const loops::Programs& programs,
                     const Machine& machine) {
  const Tables t(module);
  const Constants functions =
      transformed(programs, [&](const loops::Program& program) -> Constant* {
        const std::string run =
            machine.symbol(fmt::format("run_{}", program.shares_with.value_or(program.position)));
        return t.pointer_to(t.record({
            t.record({t.text(program.name), t.count(program.inputs), t.count(program.outputs),
                      t.tensor_infos(program.inputs), t.tensor_infos(program.outputs)}),
            t.count(program.dims.names()),
            t.integer<int32_t>(program.input_dim_count),
            t.count(program.steps),
            t.integer<int32_t>(program.arena_count),
            t.texts(transformed(program.dims.names(), printable)),
            t.input_dims(program),
            t.texts(program.messages),
            program.shares_with ? module.getFunction(run)
                                : define_function(module, run, program.run, program, machine),
            t.integer(weight_offset(programs, program.position)),
            t.integer<int32_t>(
                kernel_offset(programs, program.shares_with.value_or(program.position))),
            t.array(transformed(program.inputs,
                                [&](const auto& x) { return t.integer<uint8_t>(x.is_written); })),
            t.integer<uint8_t>(program.draws),
            t.array(transformed(
                program.outputs,
                [&](const auto& x) { return t.integer<int32_t>(x.may_share.value_or(-1)); })),
        }));
      });
  Machine fallback = machine;
  ++fallback.variant;
  llvm::GlobalVariable* table = t.pointer_to(
      t.record({t.integer(machine.required_features), t.count(functions), t.array(functions),
                t.external(machine.symbol("embedded_description")),
                t.external(machine.symbol("embedded_weights")),
                machine.has_fallback ? t.external(fallback.symbol("embedded_program")) : t.null(),
                !machine.has_gpu() ? t.null() : t.device_code(programs, machine)}));
  table->setName(machine.symbol("embedded_program"));
  table->setLinkage(llvm::GlobalValue::ExternalLinkage);
  table->setVisibility(llvm::GlobalValue::HiddenVisibility);
}

}  // namespace ingot::emit
