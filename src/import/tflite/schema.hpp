// The numbers of TFLite's schema: the fields of its tables, its operators and its types.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ingot/dtype.hpp"

namespace ingot::tflite {

inline constexpr const char* kFileIdentifier = "TFL3";
inline constexpr uint32_t kSchemaVersion = 3;

// clang-format off
struct ModelField { enum : uint8_t { kVersion, kOperatorCodes, kSubgraphs, kDescription, kBuffers, kMetadata = 6, kSignatures }; };
struct MetadataField { enum : uint8_t { kName }; };
struct CodeField { enum : uint8_t { kShortCode, kCustomCode, kVersion, kCode }; };
struct SubgraphField { enum : uint8_t { kTensors, kInputs, kOutputs, kOperators, kName }; };
struct TensorField { enum : uint8_t { kShape, kType, kBuffer, kName, kQuantization, kIsVariable, kSparsity, kExternalBuffer = 10, kCount }; };
struct QuantizationField { enum : uint8_t { kScale = 2, kZeroPoint, kDetailsType, kAxis = 6, kCount }; };
struct OperatorField { enum : uint8_t { kCode, kInputs, kOutputs, kOptionsType, kOptions, kLaterOptionsType = 11, kLaterOptions }; };
struct BufferField { enum : uint8_t { kData, kOffset, kSize, kCount }; };
struct SignatureField { enum : uint8_t { kInputs, kOutputs, kKey, kSubgraph = 4 }; };
struct TensorMapField { enum : uint8_t { kName, kTensor }; };
// clang-format on

/// An operator's code from here on is only in the wider of its two fields.
inline constexpr int kFirstLongCode = 127;
inline constexpr int kResourceType = 13;

/// As in "CONV_2D".
std::string builtin_name(int code);

/// The table of an operator's options.
struct OptionsKind {
  /// In the schema's union, or in the one that continues it.
  int type = 0;
  /// So many of its fields are heeded, or known to leave the result as it is.
  int known_fields = 0;
};

OptionsKind options_kind(std::string_view operator_name);

/// None for strings, complex numbers, resources and variants.
std::optional<DType> element_type(int number);

}  // namespace ingot::tflite
