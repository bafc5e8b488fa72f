// The flags that several subcommands take, each declared in the same words.
#pragma once

#include "tools/cli/commands.h"

namespace ingot::cli {

void addModel(Subcommand& command, Options& options, bool required = true);
void addModelOrArtifact(Subcommand& command, Options& options);
void addRules(Subcommand& command, Options& options);
void addExampleInputs(Subcommand& command, Options& options);
void addJson(Subcommand& command, Options& options);
void addRandomWeights(Subcommand& command, Options& options);
void addNoCache(Subcommand& command, Options& options);
void addThreads(Subcommand& command, Options& options);
/// Those that change the code: --precision, --quantize, --calibrate and --tune.
void addPrecision(Subcommand& command, Options& options);
/// Those that say how to call an artifact: --entry and --weights.
void addEntryAndWeights(Subcommand& command, Options& options);
void addInputs(Subcommand& command, Options& options);
void addInputsOrSeed(Subcommand& command, Options& options);

/// Throws UsageError if both the model and the inputs are `-`.
void checkStandardInput(const Options& options);

}  // namespace ingot::cli
