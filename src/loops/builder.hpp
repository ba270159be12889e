#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/arithmetic.hpp"
#include "loops/ir.hpp"

namespace ingot::loops {

class Builder;

/// A register of a function being built. It has the operators of arithmetic.hpp, which broadcast
/// a scalar that meets a vector.
class Register {
 public:
  Register(Builder* builder, RegisterId id) : builder_(builder), id_(id) {}

  RegisterId id() const { return id_; }
  Builder& builder() const { return *builder_; }
  Type type() const;
  DType dtype() const { return type().dtype; }
  int lanes() const { return type().lanes; }
  /// Its value in every lane, if that is known.
  std::optional<Scalar> known() const;
  /// Whether this integer is known to lie from 0 to `limit` - 1.
  bool is_below(int64_t limit) const;

  Register literal(Scalar value) const;
  static Register apply(ScalarOp op, DType type, std::span<const Register> operands);

 private:
  Builder* builder_;
  RegisterId id_;
};

using Registers = std::vector<Register>;

/// Appends statements to a function, and leaves out those whose outcome is known.
class Builder {
 public:
  using Body = std::function<void()>;

  explicit Builder(Function& function) : function_(function), block_(&function.body) {}

  Function& function() const { return function_; }

  Register literal(Scalar value);
  Register evaluate(const Sym& value);
  /// Whether the expression is at least 0.
  Register test(const Sym& non_negative);
  Register compute(ScalarOp op, DType type, std::span<const Register> operands);
  Register pack(const Registers& scalars);
  Register shuffle(Register source, std::vector<int> lanes);
  Register shuffle(Register first, Register second, std::vector<int> lanes);
  Register dot(Register group, Register groups, Register sums);
  void multiply_matrices(MatrixProduct product);
  Register multiply_panel(PanelProduct product);
  Register broadcast(Register x, int lanes);
  /// Whether any lane of these bools is true.
  Register any_lane(Register flags);
  Register parameter(int position, DType dtype);

  BufferId add_buffer(Buffer buffer);
  Register load(Address from, Type type);
  void store(Address to, Register value);
  void prefetch(Address at, bool is_imminent = false);
  Register address_of(Address at);
  void check(Register condition, int fault);
  Register goes_on() { return define({DType::Bool}, GoesOn{}); }

  /// Makes so many threads share each task, and returns the variable that tells them apart.
  Sym thread(int count) { return function_.thread = Sym::index("thread", count); }
  void barrier();
  Register read_partner(Register x, int distance) {
    return define(x.type(), ReadPartner{x.id(), distance});
  }
  void copy_chunk(Address from, Address to) { append(CopyChunk{std::move(from), std::move(to)}); }
  void end_copies() { append(EndCopies{}); }
  void await_copies(int pending) { append(AwaitCopies{pending}); }
  void multiply_tiles(TileProduct product) { append(std::move(product)); }
  void await_products(BufferId sums, int pending) { append(AwaitProducts{sums, pending}); }

  /// Names a value that lies from 0 to `extent` - 1, so that later proofs can use this.
  Sym let(std::string_view name, const Sym& value, const Sym& extent);
  /// The same for a variable that exists already.
  void bind(const Sym& variable, const Sym& value);
  /// The same for an int64 that is computed.
  Sym adopt(std::string_view name, Register value, const Sym& extent);
  void loop(std::string_view name, const Sym& extent, const std::function<void(const Sym&)>& body);
  void branch(Register condition, const Body& then_body, const Body& else_body = {});
  /// A branch on all of `conditions` being at least 0, in whose first arm `test` knows that.
  void branch(const std::vector<Sym>& conditions, const Body& then_body,
              const Body& else_body = {});

  void repeat_while(const std::function<Register()>& condition, const Body& body);

  /// Runs `body` for what it finds out, and drops its statements.
  void dry_run(const Body& body) { nested(body); }

 protected:
  void append(decltype(Statement::action) action) { block_->push_back({std::move(action)}); }

 private:
  friend Register;

  Register define(Type type, decltype(Statement::action) action);
  Block nested(const Body& body);
  Sym fresh_index(std::string_view name, const Sym& extent);
  /// Drops a mask that is true. Returns false if it is false.
  bool resolve_mask(Address& address) const;

  Function& function_;
  Block* block_;
  std::unordered_map<RegisterId, Scalar> known_;
  /// What the results of an And were masked with.
  std::unordered_map<RegisterId, Scalar> masks_;
  std::vector<Sym> assumed_;
  int index_count_ = 0;
};

/// A register that can be assigned again, as an accumulator is.
class Variable {
 public:
  explicit Variable(Register initial);
  /// One that lies in a buffer that exists.
  Variable(Builder& b, Address place, Type type)
      : builder_(&b), type_(type), place_(std::move(place)) {}

  Type type() const { return type_; }
  Register get() const { return builder_->load(place_, type_); }
  void set(Register value) const {
    builder_->store(place_, builder_->broadcast(value, type_.lanes));
  }

 private:
  Builder* builder_;
  Type type_;
  Address place_;
};

}  // namespace ingot::loops
