// Tensor subclasses.
#pragma once

// SubclassDefinition, Subclass, SubclassCall and Definitions.
#include "ir/dispatch/subclass.h"
