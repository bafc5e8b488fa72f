// Printing for the examples.
#pragma once

#include <ingot/tensor.h>

#include <functional>
#include <iostream>

/// The annotation, and the values if there are any.
inline void show(const ingot::Tensor& tensor) {
  std::cout << tensor.meta().str();
  if (tensor.hasData()) {
    for (const double value : ingot::toValues(tensor)) std::cout << ' ' << value;
  }
  std::cout << '\n';
}

inline void showError(const std::function<void()>& action) {
  try {
    action();
    std::cout << "no error\n";
  } catch (const ingot::Error& error) {
    std::cout << "error: " << error.what() << '\n';
  }
}
