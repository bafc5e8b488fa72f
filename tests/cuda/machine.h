// Between the stand-in driver and a module that was compiled for the host. It includes nothing, to keep that
// quick.
#pragma once

namespace ingot::emulation {

struct Dimensions {
  unsigned x = 0;
  unsigned y = 0;
  unsigned z = 0;
};

/// What one lane gives to an instruction of its warp.
union Offer {
  unsigned long long bits;
  float values[12];
  unsigned short halves[8];
};

/// Each module has one, named `emulatedMachine`.
struct Machine {
  Dimensions thread;
  Dimensions block;
  Dimensions size;
  /// The launch's dynamic shared memory.
  unsigned char* shared = nullptr;
  unsigned sharedBytes = 0;
  void (*violation)(const char* rule) = nullptr;
  /// Waits for the block. All its threads must name the same line.
  void (*barrier)(int line) = nullptr;
  /// Waits for the warp, and gives all 32 offers, which last until the next meeting. All lanes must give the
  /// same `instruction`.
  const Offer* (*meet)(const Offer& offer, int instruction) = nullptr;
};

/// Each kernel has one, named `emulated_` and its name.
struct Entry {
  /// Takes the values of the parameters.
  void (*run)(const unsigned long long* arguments);
  /// A letter for each parameter: 'p' for a pointer and 'n' for a number.
  const char* parameters;
};

}  // namespace ingot::emulation
