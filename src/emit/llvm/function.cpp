// A function of the loop IR as LLVM IR, statement by statement.
#include <llvm/IR/MDBuilder.h>

#include <bit>
#include <map>

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "emit/llvm/indices.hpp"
#include "emit/llvm/translate.hpp"
#include "loops/expressions.hpp"
#include "loops/memory_plan.hpp"

namespace ingot::emit {
namespace {

using llvm::Value;
using namespace loops;

/// In memory, a bool takes a byte.
Type stored_as(Type type) {
  return {type.dtype == DType::Bool ? DType::U8 : type.dtype, type.lanes};
}

class FunctionTranslator {
 public:
  FunctionTranslator(llvm::Function& target, const Function& source, const Program& program,
                     const Machine& machine)
      : target_(target),
        source_(source),
        program_(program),
        machine_(machine),
        context_(target.getContext()),
        entry_(new_block()),
        body_(new_block()),
        b_(body_),
        registers_(source.registers.size()) {}

  void translate() {
    if (source_.task.atom()) indices_.bind(source_.task, target_.getArg(2));
    buffers_ = transformed(source_.buffers, [&](const Buffer& buffer) { return base_of(buffer); });
    if (!changes_dims_) {
      if (!source_.may_overlap) describe_aliasing();
      indices_.hoist_divisions();
    }
    if (source_.has_matrix_product) acquire_matrix_unit(b_, machine_);
    translate(source_.body);
    if (source_.has_matrix_product) release_matrix_unit(b_, machine_);
    b_.CreateRet(b_.getInt32(0));
    entry_.CreateBr(body_);
  }

 private:
  bool has_gpu() const { return machine_.has_gpu(); }
  Value* dims_argument() const { return target_.getArg(1); }
  /// A kernel's scratch memory, or the call that `run` belongs to.
  Value* last_argument() const { return target_.getArg(3); }
  llvm::Type* type_of(Type type) const { return llvm_type(context_, type); }
  llvm::BasicBlock* new_block() const { return llvm::BasicBlock::Create(context_, "", &target_); }

  Value* value_of(const Atom& dim) {
    const int position = program_.dims.position(dim.name);
    const auto load = [&](llvm::IRBuilder<>& b) {
      return b.CreateLoad(b.getInt64Ty(),
                          b.CreateConstGEP1_64(b.getInt64Ty(), dims_argument(), position));
    };
    if (changes_dims_) return load(b_);
    Value*& loaded = loaded_dims_[position];
    return loaded ? loaded : loaded = load(entry_);
  }

  Value* argument(const Sym& position) {
    return b_.CreateLoad(b_.getPtrTy(),
                         indices_.element(b_.getPtrTy(), target_.getArg(0), position));
  }

  /// Null for a slot, which is read at each use.
  Value* base_of(const Buffer& buffer) {
    if (buffer.space == Buffer::Space::Slot) return nullptr;
    if (buffer.space == Buffer::Space::Dims) {
      changes_dims_ = true;
      return dims_argument();
    }
    if (buffer.space == Buffer::Space::Scratch) {
      return indices_.element(b_.getInt8Ty(), last_argument(), buffer.place);
    }
    if (buffer.space == Buffer::Space::Argument) return argument(buffer.place);
    const int64_t count = buffer.place.constant_term();
    llvm::AllocaInst* local =
        entry_.CreateAlloca(llvm::ArrayType::get(type_of(stored_as({buffer.dtype})), count));
    local->setAlignment(llvm::Align(kBufferAlignment));
    return local;
  }

  /// A buffer that is written overlaps no other. Saying so lets loads leave loops.
  void describe_aliasing() {
    constexpr size_t kMostScopes = 64;
    const auto is_local = [](const Buffer& buffer) { return buffer.space == Buffer::Space::Local; };
    if (source_.buffers.size() - std::ranges::count_if(source_.buffers, is_local) > kMostScopes)
      return;
    llvm::MDBuilder metadata(context_);
    llvm::MDNode* domain = metadata.createAnonymousAliasScopeDomain();
    std::map<BufferId, llvm::Metadata*> scopes;
    for (BufferId id = 0; id < source_.buffers.size(); ++id) {
      if (!is_local(source_.buffers[id])) scopes[id] = metadata.createAnonymousAliasScope(domain);
    }
    for (const auto& [id, scope] : scopes) {
      std::vector<llvm::Metadata*> others;
      for (const auto& other : scopes) {
        if (other.first != id) others.push_back(other.second);
      }
      aliasing_[id].Scope = llvm::MDNode::get(context_, scope);
      aliasing_[id].NoAlias = llvm::MDNode::get(context_, others);
    }
  }

  void translate(const Block& block) {
    for (const Statement& statement : block) {
      if (statement.result >= 0) result_type_ = source_.registers[statement.result];
      std::visit(
          [&](const auto& action) {
            if constexpr (std::is_void_v<decltype(emit(action))>) {
              emit(action);
            } else {
              registers_[statement.result] = emit(action);
            }
          },
          statement.action);
    }
  }

  Value* emit(const Literal& s) {
    llvm::Type* type = type_of(result_type_);
    return b_.CreateBitCast(b_.getIntN(type->getScalarSizeInBits(), s.value.bits()), type);
  }
  Value* emit(const Evaluate& s) { return indices_.value(s.value); }
  Value* emit(const Test& s) {
    return b_.CreateICmpSGE(indices_.value(s.non_negative), b_.getInt64(0));
  }
  Value* emit(const Compute& s) {
    return emit_operation(b_, s.op, source_.registers[s.operands[0]].dtype, result_type_.dtype,
                          picked(registers_, s.operands), source_.is_reproducible);
  }
  Value* emit(const Pack& s) {
    Value* vector = llvm::PoisonValue::get(type_of(result_type_));
    for (uint64_t lane = 0; const RegisterId scalar : s.scalars) {
      vector = b_.CreateInsertElement(vector, registers_[scalar], lane++);
    }
    return vector;
  }
  Value* emit(const Shuffle& s) {
    Value* source = registers_[s.source];
    if (s.second) return b_.CreateShuffleVector(source, registers_[*s.second], s.lanes);
    if (!source->getType()->isVectorTy()) return b_.CreateVectorSplat(s.lanes.size(), source);
    if (s.lanes.size() == 1) return b_.CreateExtractElement(source, s.lanes[0]);
    return b_.CreateShuffleVector(source, s.lanes);
  }

  Value* emit(const Dot& s) {
    const auto operand = [&](RegisterId id) {
      const bool holds_floats = is_float(source_.registers[s.sums].dtype);
      return DotOperand{registers_[id], holds_floats ? DType::BF16 : source_.registers[id].dtype,
                        id == s.groups && s.has_small_groups};
    };
    return emit_dot(b_, machine_, operand(s.group), operand(s.groups), registers_[s.sums]);
  }

  void emit(const MatrixProduct& s) {
    const auto parts = transformed(s.parts, [&](const MatrixProduct::Part& x) {
      return MatrixOperands{pointer(x.lhs), pointer(x.rhs), x.steps};
    });
    emit_matrix_product(b_, machine_, source_.buffers[s.sums].dtype, buffers_[s.sums], parts,
                        s.row_bytes);
  }

  /// One pointer, or one for each lane.
  Value* pointer(const Address& at) {
    const Buffer& buffer = source_.buffers[at.buffer];
    llvm::Type* element = type_of(stored_as({buffer.dtype}));
    Value* base = buffers_[at.buffer] ? buffers_[at.buffer] : argument(buffer.place);
    // WebAssembly's loads can add a constant themselves, if that is known not to wrap.
    const int64_t constant = at.offset.constant_term();
    const bool adds_constant = machine_.system == System::Web && !at.displacement && constant > 0 &&
                               provably_le(constant, at.offset);
    Value* first =
        indices_.element(element, base, adds_constant ? at.offset - constant : at.offset);
    if (adds_constant)
      return b_.CreateGEP(element, first, b_.getInt64(constant), "",
                          llvm::GEPNoWrapFlags::noUnsignedWrap());
    return at.displacement ? b_.CreateGEP(element, first, registers_[*at.displacement]) : first;
  }

  Value* mask_of(const Address& at) const { return at.mask ? registers_[*at.mask] : nullptr; }

  Value* zeros(llvm::Type* type) {
    Value*& global = zeros_[type];
    if (!global) {
      global = new llvm::GlobalVariable(*target_.getParent(), type, true,
                                        llvm::GlobalValue::PrivateLinkage,
                                        llvm::Constant::getNullValue(type));
    }
    return global;
  }

  Value* emit(const Load& s) {
    llvm::Type* type = type_of(stored_as(result_type_));
    Value* zero = llvm::Constant::getNullValue(type);
    Value* from = pointer(s.from);
    if (has_gpu() && source_.buffers[s.from.buffer].space == Buffer::Space::Slot) {
      Value* copy = array_of({b_.getInt64(0)});
      call_runtime("fetch", {copy, from, b_.getInt64(size_of(result_type_.dtype))});
      from = copy;
    }
    Value* mask = mask_of(s.from);
    const llvm::Align align(size_of(result_type_.dtype));
    llvm::Instruction* load = nullptr;
    if (from->getType()->isVectorTy()) {
      load = b_.CreateMaskedGather(type, from, align, mask ? for_each_lane(mask, from) : nullptr,
                                   zero);
    } else if (mask && mask->getType()->isVectorTy()) {
      load = b_.CreateMaskedLoad(type, from, align, mask, zero);
    } else {
      // Unlike a branch, this lets equal loads merge.
      load =
          b_.CreateAlignedLoad(type, mask ? b_.CreateSelect(mask, from, zeros(type)) : from, align);
    }
    load->setAAMetadata(aliasing_[s.from.buffer]);
    return result_type_.dtype == DType::Bool ? b_.CreateICmpNE(load, zero) : load;
  }

  Value* for_each_lane(Value* mask, Value* pointers) {
    if (mask->getType()->isVectorTy()) return mask;
    return b_.CreateVectorSplat(
        llvm::cast<llvm::VectorType>(pointers->getType())->getElementCount(), mask);
  }

  void emit(const Store& s) {
    const Type type = source_.registers[s.value];
    Value* value = registers_[s.value];
    if (type.dtype == DType::Bool) value = b_.CreateZExt(value, type_of(stored_as(type)));
    Value* to = pointer(s.to);
    const llvm::Align align(size_of(type.dtype));
    const auto store = [&](Value* mask) {
      llvm::Instruction* instruction = nullptr;
      if (to->getType()->isVectorTy()) {
        instruction = b_.CreateMaskedScatter(value, to, align, mask);
      } else if (mask) {
        instruction = b_.CreateMaskedStore(value, to, align, mask);
      } else {
        instruction = b_.CreateAlignedStore(value, to, align);
      }
      instruction->setAAMetadata(aliasing_[s.to.buffer]);
    };
    Value* mask = mask_of(s.to);
    if (!mask || mask->getType()->isVectorTy()) return store(mask);
    llvm::BasicBlock* taken = new_block();
    llvm::BasicBlock* after = new_block();
    b_.CreateCondBr(mask, taken, after);
    b_.SetInsertPoint(taken);
    store(nullptr);
    b_.CreateBr(after);
    b_.SetInsertPoint(after);
  }

  void emit(const Prefetch& s) {
    constexpr int kRead = 0;
    constexpr int kFirstLevel = 3;
    constexpr int kSecondLevel = 2;
    constexpr int kData = 1;
    b_.CreateIntrinsic(
        llvm::Intrinsic::prefetch, {b_.getPtrTy()},
        {pointer(s.at), b_.getInt32(kRead), b_.getInt32(s.is_imminent ? kFirstLevel : kSecondLevel),
         b_.getInt32(kData)});
  }

  void emit(const Let& s) { indices_.bind(s.variable, indices_.value(s.value)); }

  void emit(const Adopt& s) { indices_.bind(s.variable, registers_[s.value]); }
  Value* emit(const AddressOf& s) { return b_.CreatePtrToInt(pointer(s.at), b_.getInt64Ty()); }

  void emit(const For& s) {
    emit_loop(b_, indices_.value(s.variable.atom()->a), [&](Value* counter) {
      indices_.bind(s.variable, counter);
      translate(s.body);
    });
  }

  void emit(const If& s) {
    llvm::BasicBlock* arms[] = {new_block(), new_block()};
    llvm::BasicBlock* after = new_block();
    b_.CreateCondBr(registers_[s.condition], arms[0], arms[1]);
    for (const int arm : {0, 1}) {
      b_.SetInsertPoint(arms[arm]);
      translate(arm == 0 ? s.then_body : s.else_body);
      b_.CreateBr(after);
    }
    b_.SetInsertPoint(after);
  }

  void emit(const While& s) {
    llvm::BasicBlock* test = new_block();
    llvm::BasicBlock* body = new_block();
    llvm::BasicBlock* after = new_block();
    b_.CreateBr(test);
    b_.SetInsertPoint(test);
    translate(s.test);
    b_.CreateCondBr(registers_[s.condition], body, after);
    b_.SetInsertPoint(body);
    translate(s.body);
    b_.CreateBr(test);
    b_.SetInsertPoint(after);
  }

  void return_unless(Value* fine, Value* fault) {
    llvm::BasicBlock* next = new_block();
    llvm::BasicBlock* failed = new_block();
    b_.CreateCondBr(fine, next, failed, llvm::MDBuilder(context_).createLikelyBranchWeights());
    b_.SetInsertPoint(failed);
    b_.CreateRet(fault);
    b_.SetInsertPoint(next);
  }

  void emit(const Check& s) {
    Value* holds = registers_[s.condition];
    return_unless(holds->getType()->isVectorTy() ? b_.CreateAndReduce(holds) : holds,
                  b_.getInt32(s.fault));
  }

  Value* emit(const GoesOn&) {
    llvm::CallInst* call = b_.CreateCall(
        target_.getParent()->getOrInsertFunction("embedded_goes_on", b_.getInt1Ty(), b_.getPtrTy()),
        dims_argument());
    call->addFnAttr(llvm::Attribute::Cold);
    return call;
  }

  /// Pointers or int64s, in memory that is good until the next such array. They mix only where they
  /// are of one size.
  Value* array_of(const std::vector<Value*>& items) {
    Value*& array = arrays_[std::bit_ceil(items.size())];
    if (!array)
      array = entry_.CreateAlloca(b_.getInt64Ty(), b_.getInt64(std::bit_ceil(items.size())));
    for (int i = 0; Value* item : items)
      b_.CreateStore(item, b_.CreateConstGEP1_64(item->getType(), array, i++));
    return array;
  }

  /// Calls a function of runtime/portable/program.h, and passes its fault on.
  void call_runtime(const std::string& name, const std::vector<Value*>& rest,
                    int fault_offset = 0) {
    const auto arguments = joined(std::vector{last_argument()}, rest);
    auto* type = llvm::FunctionType::get(
        b_.getInt32Ty(), transformed(arguments, std::mem_fn(&Value::getType)), false);
    const std::string symbol = (has_gpu() ? "embedded_device_" : "embedded_") + name;
    Value* fault = b_.CreateCall(target_.getParent()->getOrInsertFunction(symbol, type), arguments);
    return_unless(b_.CreateIsNull(fault), b_.CreateAdd(fault, b_.getInt32(fault_offset)));
  }

  void launch_on_gpu(const Launch& s) {
    const Function& kernel = program_.kernels[s.kernel];
    const auto dims =
        transformed(dims_read_by(kernel), [&](const Sym& x) { return indices_.value(x); });
    const auto buffers = transformed(s.arguments, [&](const Address& at) { return pointer(at); });
    call_runtime("launch",
                 {b_.getInt32(s.step), b_.getInt32(s.kernel), b_.getInt32(kernel.threads()),
                  b_.getInt32(shared_offsets(kernel).back()), array_of(joined(buffers, dims)),
                  b_.getInt32(buffers.size()), b_.getInt32(dims.size()), indices_.value(s.tasks),
                  indices_.value(s.flops), indices_.value(s.bytes), b_.getInt32(s.first_fault)});
  }
  void emit(const Launch& s) {
    if (has_gpu()) return launch_on_gpu(s);
    call_runtime(
        "launch",
        {b_.getInt32(s.step),
         declare_function(*target_.getParent(), kernel_name(s.kernel, program_, machine_)),
         array_of(transformed(s.arguments, [&](const Address& at) { return pointer(at); })),
         indices_.value(s.tasks), indices_.value(s.flops), indices_.value(s.bytes)},
        s.first_fault - 1);
  }
  void emit(const Invoke& s) {
    // One array, since a second of the same size would take its place.
    Value* items =
        array_of(joined(transformed(s.tensors, [&](const Address& at) { return pointer(at); }),
                        transformed(s.layout, [&](const Sym& x) { return indices_.value(x); })));
    call_runtime(
        "invoke",
        {b_.getInt32(s.step),
         target_.getParent()->getOrInsertFunction(s.symbol, b_.getPtrTy()).getCallee(),
         b_.CreateGlobalString(s.name), b_.getInt32(s.tensors.size()), items,
         b_.CreateConstGEP1_64(b_.getInt64Ty(), items, s.tensors.size()), b_.getInt32(s.fault)});
  }
  void emit(const Reserve& s) {
    call_runtime("reserve",
                 {indices_.value(s.arena), indices_.value(s.bytes), indices_.value(s.kept)});
  }
  void emit(const ReserveScratch& s) { call_runtime("reserve_scratch", {indices_.value(s.bytes)}); }
  void emit(const Recall& s) {
    call_runtime("recall", {b_.getInt64(s.arena), b_.getInt64(s.bytes), b_.getInt32(s.resumes)});
  }
  void emit(const Commit&) { call_runtime("commit", {}); }
  void emit(const Provide& s) {
    call_runtime("provide",
                 {b_.getInt32(s.output),
                  array_of(transformed(s.shape, [&](const Sym& x) { return indices_.value(x); }))});
  }

  static void emit(const Parameter&) { bug("a formula is instantiated before it is emitted"); }
  static void emit(const auto&) { bug("the statement is for a GPU or a microcontroller"); }

  llvm::Function& target_;
  const Function& source_;
  const Program& program_;
  const Machine& machine_;
  llvm::LLVMContext& context_;
  /// For what is found to be needed on the way, and must come before all else.
  llvm::IRBuilder<> entry_;
  llvm::BasicBlock* body_;
  llvm::IRBuilder<> b_;
  Indices indices_{b_, [this](const Atom& dim) { return value_of(dim); }};
  bool changes_dims_ = false;
  std::map<int, Value*> loaded_dims_;
  std::map<size_t, Value*> arrays_;
  std::map<llvm::Type*, Value*> zeros_;
  std::vector<Value*> registers_;
  std::vector<Value*> buffers_;
  std::map<BufferId, llvm::AAMDNodes> aliasing_;

  Type result_type_{};
};

}  // namespace

void emit_loop(llvm::IRBuilder<>& b, Value* extent, const std::function<void(Value*)>& body) {
  llvm::BasicBlock* before = b.GetInsertBlock();
  auto* first = llvm::BasicBlock::Create(b.getContext(), "", before->getParent());
  auto* after = llvm::BasicBlock::Create(b.getContext(), "", before->getParent());
  b.CreateCondBr(b.CreateICmpSGT(extent, b.getInt64(0)), first, after);
  b.SetInsertPoint(first);
  llvm::PHINode* counter = b.CreatePHI(b.getInt64Ty(), 2);
  counter->addIncoming(b.getInt64(0), before);
  body(counter);
  Value* next = b.CreateAdd(counter, b.getInt64(1), "", true, true);
  counter->addIncoming(next, b.GetInsertBlock());
  b.CreateCondBr(b.CreateICmpNE(next, extent), first, after);
  b.SetInsertPoint(after);
}

llvm::Function* declare_function(llvm::Module& module, const std::string& name) {
  llvm::IRBuilder<> b(module.getContext());
  auto* function = llvm::cast<llvm::Function>(module
                                                  .getOrInsertFunction(name, b.getInt32Ty(),
                                                                       b.getPtrTy(), b.getPtrTy(),
                                                                       b.getInt64Ty(), b.getPtrTy())
                                                  .getCallee());
  function->setVisibility(llvm::GlobalValue::HiddenVisibility);
  function->setDoesNotThrow();
  return function;
}

llvm::Function* define_function(llvm::Module& module, const std::string& name,
                                const loops::Function& function, const loops::Program& program,
                                const Machine& machine) {
  llvm::Function* target = declare_function(module, name);
  FunctionTranslator(*target, function, program, machine).translate();
  return target;
}

}  // namespace ingot::emit
