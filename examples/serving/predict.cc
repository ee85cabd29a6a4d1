// predict MODEL NUMBER...: runs a saved model of one float32 input on one sample, without Python.
#include <exception>
#include <iostream>
#include <span>

#include "framework/model.h"

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: predict MODEL NUMBER...\n";
    return 2;
  }
  try {
    oarlock::Predictor predictor(argv[1]);
    oarlock::Tensor sample(oarlock::DataType::kFloat32, {1, argc - 2});
    for (int i = 2; i < argc; ++i) sample.mutable_data<float>()[i - 2] = std::stof(argv[i]);
    for (const oarlock::Tensor& result : predictor.Run({sample})) {
      for (const float value : std::span(result.data<float>(), result.numel()))
        std::cout << value << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << "predict: " << error.what() << '\n';
    return 1;
  }
}
