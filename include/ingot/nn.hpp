// Writing models in C++. docs/porting.md is the guide.
#pragma once

#include "ingot/error.hpp"
#include "ingot/nn/array.hpp"
#include "ingot/nn/layers.hpp"
#include "ingot/nn/platform.hpp"
#include "ingot/nn/shape.hpp"
#include "ingot/nn/weights.hpp"
