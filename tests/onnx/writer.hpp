// Writes small ONNX models, with the field numbers of onnx.proto.
#pragma once

#include <memory>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <vector>

#include "import/onnx/import.hpp"

namespace ingot::onnx {

/// An encoded message, to which fields can be added.
class Message {
 public:
  Message& integer(int field, int64_t value) {
    protozero::pbf_writer(bytes_).add_int64(field, value);
    return *this;
  }
  Message& real(int field, float value) {
    protozero::pbf_writer(bytes_).add_float(field, value);
    return *this;
  }
  Message& text(int field, const std::string& value) {
    protozero::pbf_writer(bytes_).add_string(field, value);
    return *this;
  }
  Message& message(int field, const Message& value) { return text(field, value.bytes_); }
  Message& packed(int field, const std::vector<int64_t>& values) {
    protozero::pbf_writer(bytes_).add_packed_int64(field, values.begin(), values.end());
    return *this;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

inline Message int_attribute(const std::string& name, int64_t value) {
  return Message().text(1, name).integer(3, value).integer(20, 2);
}

inline Message text_attribute(const std::string& name, const std::string& value) {
  return Message().text(1, name).text(4, value).integer(20, 3);
}

inline Message ints_attribute(const std::string& name, const std::vector<int64_t>& values) {
  return Message().text(1, name).packed(8, values).integer(20, 7);
}

inline std::string raw_floats(const std::vector<float>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

class GraphWriter {
 public:
  /// A size of -1 is chosen at run time.
  GraphWriter& input(const std::string& name, const std::vector<int64_t>& sizes) {
    Message shape;
    for (const int64_t size : sizes) shape.message(1, Message().integer(1, size));
    const Message type = Message().message(1, Message().integer(1, 1).message(2, shape));
    graph_.message(11, Message().text(1, name).message(2, type));
    return *this;
  }

  GraphWriter& initializer(const Message& tensor) {
    graph_.message(5, tensor);
    return *this;
  }
  GraphWriter& floats(const std::string& name, const std::vector<int64_t>& shape,
                      const std::vector<float>& values) {
    return initializer(
        Message().packed(1, shape).integer(2, 1).text(8, name).text(9, raw_floats(values)));
  }
  GraphWriter& integers(const std::string& name, const std::vector<int64_t>& values) {
    return initializer(
        Message().integer(1, std::ssize(values)).integer(2, 7).text(8, name).packed(7, values));
  }

  GraphWriter& node(const std::string& op_type, const std::vector<std::string>& inputs,
                    const std::string& output, const std::vector<Message>& attributes = {}) {
    Message node;
    for (const std::string& input : inputs) node.text(1, input);
    node.text(2, output).text(4, op_type);
    for (const Message& attribute : attributes) node.message(5, attribute);
    graph_.message(1, node);
    return *this;
  }

  const Message& graph() const { return graph_; }

  /// A whole model, whose output is "y".
  std::string model(int opset = 21) const {
    return Message()
        .integer(1, 10)
        .message(7, Message(graph_).message(12, Message().text(1, "y")))
        .message(8, Message().integer(2, opset))
        .bytes();
  }

 private:
  Message graph_;
};

/// Imports from a block of exactly this size, so that the sanitizers see a read past its end.
inline std::unique_ptr<Graph> import_bytes(const std::string& model) {
  const auto bytes = std::make_shared<std::vector<char>>(model.begin(), model.end());
  return import_model(std::as_bytes(std::span(*bytes)), bytes, {});
}

}  // namespace ingot::onnx
