// RUN: ms-opt "%s" -p convert-pyfront-to-ge | filecheck "%s"

// Without a pyfront.entry there is nothing to evaluate, so the function stays.
// CHECK: pyfront.function "identity"
// CHECK-NOT: func.func
%identity = pyfront.function "identity" <parameters = ["x"]> body {
  %x = pyfront.load "x"
  pyfront.yield(%x)
}
