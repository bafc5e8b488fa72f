// User-defined operators, and the check that they keep their arguments' storage.
#pragma once

// OperatorDefinition, ResultType and defineOperator. Of the Operator that it gives, only `swapsStorage` is
// public.
#include "compiler/custom/operators.h"
// StorageChecks.
#include "ir/dispatch/storage_identity.h"
